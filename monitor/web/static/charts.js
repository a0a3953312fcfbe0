// Plots. Each returns a box at once, and draws when the box has a width.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const FONT = "11px system-ui, sans-serif";
const boxes = new Set();
const resizes = new ResizeObserver((entries) => entries.forEach(({ target }) => target.draw()));

function box(label, height, draw) {
  const element = h(".plot", { role: "img", ariaLabel: label });
  element.style.height = `${height}px`;
  element.draw = () => element.clientWidth && draw(element, element.clientWidth);
  boxes.add(element);
  resizes.observe(element);
  return element;
}

function dropUnusedPlots() {
  for (const element of [...boxes].filter((element) => !element.isConnected)) {
    element.plot?.destroy();
    resizes.unobserve(element);
    boxes.delete(element);
  }
}

function plot(label, height, options, data) {
  return box(label, height, (element, width) => {
    if (element.plot) return element.plot.setSize({ width, height });
    element.plot = new uPlot({ width, height, legend: { show: false }, ...options }, data, element);
  });
}

/** The stretch that the reader has zoomed into, if any. */
const zoomed = () => [...boxes].map((element) => element.plot?.zoom).find(Boolean);

const axis = (label, more) => ({
  label, font: FONT, labelFont: FONT, labelSize: 16, stroke: colour("quiet"), gap: 3,
  grid: { stroke: colour("grid"), width: 1 }, ticks: { show: false }, ...more,
});
const valueAxis = (label, more) => axis(label, {
  space: 20, values: (u, ticks) => ticks.map((value) => String(+value.toPrecision(14))),
  size: (u, texts) => Math.max(44, ...(texts ?? []).map((text) => 6 + 7 * text.length)), ...more,
});

function timeAxis({ timed, x: times }) {
  const day = (x) => stamp(x).slice(0, 10), oneDay = timed && day(times[0]) === day(times.at(-1));
  const cut = (step) => (step >= 86400 ? [0, 10] : step >= 60 ? [11, 16] : [11, 19]);
  const text = (x, step, before) => {
    const newDay = !oneDay && step < 86400 && (before == null || day(before) !== day(x));
    const fraction = step < 1 ? (x % 1).toFixed(3).slice(1) : "";
    return stamp(x).slice(...cut(step)) + fraction + (newDay ? `\n${day(x)}` : "");
  };
  const values = (u, ticks, _, __, step) =>
    ticks.map((x, i) => (timed ? text(x, step, ticks[i - 1]) : x % 1 ? "" : whole(x)));
  const space = (u, _, low, high) => (!timed ? 56 : high - low < 20 ? 110 : oneDay ? 72 : 84);
  const label = timed ? `Time${oneDay ? ` on ${day(times[0])}` : ""} (${zone})` : "Row";
  return axis(label, { size: timed && !oneDay ? 32 : 18, space, values });
}

/** Break the lines where the data has a hole: returns the index of each point, or -1 for a break. */
function withBreaks(x) {
  const steps = x.slice(1).map((value, i) => value - x[i]).filter(Boolean).sort((a, b) => a - b);
  const longest = 10 * steps[steps.length >> 1];
  return x.flatMap((value, i) => (value - x[i - 1] > longest ? [-1, i] : [i]));
}

/** Shade incidents, underline labelled stretches, and rule the onset and the limit. */
function annotate(u, { shaded = [], labelled = [], onset }, limit) {
  const { ctx, bbox: { left, top, width, height } } = u, px = devicePixelRatio;
  const at = (x) => u.valToPos(x ?? u.scales.x.max, "x", true);
  const bar = (fill, [from, to], y, depth) => {
    ctx.fillStyle = colour(fill);
    ctx.fillRect(at(from), y, Math.max(at(to) - at(from), 2 * px), depth);
  };
  const rule = (ink, text, x0, y0, x1, y1, textY) => {
    ctx.strokeStyle = ctx.fillStyle = colour(ink);
    ctx.stroke(new Path2D(`M${x0} ${y0}L${x1} ${y1}`));
    ctx.fillText(text, x0 + (x0 === x1 ? -ctx.measureText(text).width - 4 * px : 4 * px), textY);
  };
  ctx.save();
  ctx.clip(new Path2D(`M${left} ${top}h${width}v${height}h${-width}z`));
  shaded.forEach((range) => (bar("shade", range, top, height), bar("bad", range, top, 2 * px)));
  if (limit) labelled.forEach((range) => bar("ink", range, top + height - 4 * px, 4 * px));
  Object.assign(ctx, { font: FONT.replace("11", 11 * px), textAlign: "left", textBaseline: "bottom", lineWidth: px });
  ctx.setLineDash([4 * px, 3 * px]);
  if (onset != null) rule("quiet", "start", at(onset), top, at(onset), top + height, top + 13 * px);
  const y = u.valToPos(1, "y", true);
  if (limit) rule("bad", "limit", left, y, left + width, y, y - 2 * px);
  ctx.restore();
}

/** A figure over time. A line is {edges: [values] or [lows, highs], name, dashed, sparse}. */
function timeChart(title, frame, lines, { height = 150, unit = "Value", note, verdict, range } = {}) {
  const order = withBreaks(frame.x), readout = h("span.readout");
  const x = order.map((i, at) => frame.x[i < 0 ? order[at - 1] : i]);
  const data = [x], series = [{}], bands = [];
  for (const { edges, dashed, sparse } of lines) {
    const stroke = colour(dashed ? "expected" : "line");
    if (edges.length > 1) bands.push({ series: [data.length + 1, data.length], fill: colour("band") });
    for (const edge of edges) {
      // uPlot breaks a line at null, and carries it on over undefined.
      const values = order.map((i) => edge[i] ?? (sparse && frame.score[0][i] != null ? undefined : null));
      const lone = (i) => values[i] != null && values[i - 1] == null && values[i + 1] == null;
      const filter = () => (sparse ? [] : [...values.keys()].filter(lone));
      data.push(values);
      series.push({
        stroke, width: edges.length > 1 ? 1 : 1.25, dash: dashed ? [4, 3] : [],
        points: { show: false, size: 3, filter },
      });
    }
  }
  const read = ({ cursor: { idx } }) => {
    const i = order[idx] ?? -1;
    const values = lines.map(({ edges, name = "" }) =>
      `${name} ${[...new Set(edges.map((edge) => number(edge[i])))].join(" to ")}`);
    readout.textContent = i < 0 ? "" : [place(x[idx], frame.timed), ...values].join(" · ");
  };
  const splits = (u, _, low, high) => {
    const ticks = high < 3 ? [0.5, 1, 2] : high < 40 ? [1, 2, 5, 10, 20] : [1, 10, 100, 1e3, 1e4, 1e6, 1e9];
    return [0, ...ticks.filter((value) => value <= high)];
  };
  const options = {
    series, bands, padding: [8, 24, 0, 0],
    cursor: { y: false, points: { show: false }, sync: { key: "time" } },
    tzDate: (time) => uPlot.tzDate(new Date(time * 1000), zone),
    scales: {
      x: { time: frame.timed, range: (u, low, high) => [low, high > low ? high : low + 1] },
      y: verdict ? { distr: 4, range: (u, low, high) => [0, Math.max(1.5, 1.2 * high)] } : range ? { range } : {},
    },
    axes: [timeAxis(frame), valueAxis(unit, verdict && { splits, filter: (u, ticks) => ticks })],
    hooks: {
      draw: [(u) => annotate(u, frame, verdict)],
      setCursor: [read],
      setScale: [(u) => {
        const { min, max } = u.scales.x;
        u.zoom = min > x[0] || max < x.at(-1) ? [min, max] : null;
        document.body.classList.toggle("zoomed", !!u.zoom);
      }],
    },
  };
  const caption = h("figcaption", title && h("b", title), h("span.quiet", note), readout);
  return h("figure", caption, plot(title || unit, height, options, data));
}

/** Two channels against each other: rings for the reference, crosses for the incident. */
function scatter([a, b], clouds, note) {
  const points = clouds.map(([xs, ys]) => xs.map((x, i) => [x, ys[i]]).filter((p) => !p.includes(null)));
  const range = (side) => () => {
    const values = points.flat().map((point) => point[side]);
    const low = Math.min(...values), high = Math.max(...values), pad = 0.06 * (high - low) || 1;
    return values.length ? [low - pad, high + pad] : [0, 1];
  };
  const draw = (u) => points.forEach((cloud, after) => {
    const r = 2.4 * devicePixelRatio, path = new Path2D();
    for (const point of cloud) {
      const x = u.valToPos(point[0], "x", true), y = u.valToPos(point[1], "y", true);
      if (after) path.addPath(new Path2D(`M${x - r} ${y - r}l${2 * r} ${2 * r}m0 ${-2 * r}l${-2 * r} ${2 * r}`));
      else path.moveTo(x + r, y), path.arc(x, y, r, 0, 7);
    }
    u.ctx.save();
    Object.assign(u.ctx, { strokeStyle: colour(after ? "bad" : "grey"), lineWidth: devicePixelRatio, globalAlpha: 0.75 });
    u.ctx.stroke(path);
    u.ctx.restore();
  });
  const options = {
    series: [{}, { paths: () => null, points: { show: false } }], cursor: { show: false }, padding: [8, 24, 0, 0],
    scales: { x: { time: false, range: range(0) }, y: { range: range(1) } },
    axes: [valueAxis(a, { size: 20, space: 70 }), valueAxis(b)], hooks: { draw: [draw] },
  };
  const title = `${a} and ${b}`;
  return h("figure", h("figcaption", h("b", title), h("span.quiet", note)), plot(title, 270, options, [[0, 1], [0, 1]]));
}

/** The lower triangle of HSIC. `column` picks the figure from each (i, j, usual, now). */
function matrix(title, { channels, pairs }, column) {
  const n = channels.length - 1, readout = h("span.readout"), canvas = h("canvas");
  const cells = pairs.map((pair) => [Math.max(pair[0], pair[1]), Math.min(pair[0], pair[1]), pair[column]]);
  const element = box(title, 0, (element, width) => {
    const ctx = canvas.getContext("2d"), px = devicePixelRatio;
    const names = shortened(channels).map((name) => (name.length > 20 ? `${name.slice(0, 9)}…${name.slice(-10)}` : name));
    ctx.font = FONT;
    const left = 8 + Math.ceil(Math.max(...names.map((name) => ctx.measureText(name).width)));
    const size = Math.min(40, (width - left) / n), height = n * size + left, every = Math.ceil(11 / size);
    Object.assign(canvas, { width: width * px, height: height * px });
    ctx.scale(px, px);
    Object.assign(ctx, { font: FONT, textBaseline: "middle", textAlign: "center" });
    for (const [row, col, value] of cells) {
      const x = left + col * size, y = (row - 1) * size, side = size - (size > 12 ? 2 : 0.5);
      for (const [fill, alpha] of [["grid", 1], ["line", value ?? 0]]) {
        Object.assign(ctx, { fillStyle: colour(fill), globalAlpha: Math.max(0, alpha) }).fillRect(x, y, side, side);
      }
      Object.assign(ctx, { fillStyle: colour(value > 0.6 ? "card" : "ink"), globalAlpha: 1 });
      if (size > 26) ctx.fillText(value?.toFixed(2) ?? "–", x + side / 2, y + side / 2);
    }
    Object.assign(ctx, { fillStyle: colour("quiet"), textAlign: "right" });
    for (let i = 0; i < n; i += every) ctx.fillText(names[i + 1], left - 6, Math.max(6, (i + 0.5) * size));
    ctx.rotate(-Math.PI / 2);
    for (let i = 0; i < n; i += every) ctx.fillText(names[i], -n * size - 4, left + (i + 0.5) * size);
    canvas.onpointermove = ({ offsetX, offsetY }) => {
      const [i, j] = [1 + Math.floor(offsetY / size), Math.floor((offsetX - left) / size)];
      const cell = cells.find(([row, col]) => row === i && col === j);
      readout.textContent = cell ? `${channels[i]} and ${channels[j]}: ${number(cell[2])}` : "";
    };
  });
  element.style.height = "";
  element.append(canvas);
  return h("figure", h("figcaption", h("b", title), readout), element);
}
