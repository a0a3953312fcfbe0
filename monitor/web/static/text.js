// Elements and wording. Users' text reaches the page only as text nodes and attribute values.

const embedded = document.getElementById("data").textContent;
const report = embedded ? JSON.parse(embedded) : null;
const clock = (timeZone) =>
  new Intl.DateTimeFormat("sv-SE", { timeZone, dateStyle: "short", timeStyle: "medium" });
const calendar = (() => {
  try {
    return clock(report?.zone);
  } catch {
    return clock("UTC"); // The browser does not know that zone.
  }
})();
const zone = calendar.resolvedOptions().timeZone;

/** Make an element: h("a.quiet", {href}, "text", child, [children]). Falsy children are skipped. */
function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  if (rest[0]?.constructor === Object) Object.assign(element, rest.shift());
  element.append(...rest.flat(3).filter(Boolean));
  return element;
}

function table(kind, heads, rows) {
  const row = (tag) => (cells) => h("tr", cells.map((cell) => h(tag, cell)));
  return h(`table.${kind}`, h("thead", row("th")(heads)), h("tbody", rows.map(row("td"))));
}

const link = (kind, key, ...text) => h("a", { href: `#/${kind}/${encodeURIComponent(key)}` }, ...text);
const card = (title, note, ...body) =>
  h("section", h("header", h("h2", title), h("span.quiet", note)), ...body);
const facts = (pairs) =>
  h("dl", pairs.filter(([, value]) => value).map(([key, value]) => h("", h("dt", key), h("dd", value))));

const whole = (value) => Math.round(value).toLocaleString("en");
const count = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
const percent = (share) => `${Math.round(100 * share)}%`;
const seconds = (time) => Date.parse(time) / 1000;
const stamp = (x) => calendar.format(x * 1000);

function number(value, digits = 4) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e12 || (size && size < 1e-4)) return value.toExponential(2);
  return size >= 10 ** (digits - 1) ? whole(value) : String(+value.toPrecision(digits));
}

/** Long tags, without the leading and trailing words that they all share. */
function shortened(names) {
  const words = names.map((name) => name.split(/(?=[./_: -])/));
  const shared = (end) => words.every((name) => name.length > 1 && name.at(end) === words[0].at(end));
  if (names.every((name) => name.length <= 20)) return names;
  while (shared(0)) words.forEach((name) => name.shift());
  while (shared(-1)) words.forEach((name) => name.pop());
  return words.map((name) => name.join("").replace(/^[./_: -]/, ""));
}

function duration(length) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
  const [size, unit] = units.find(([size]) => length >= 2 * size) ?? units.at(-1);
  return `${number(length / size, 2)} ${unit}`;
}

/** An alert's onset, firing and end (null while it fires): in seconds, or else in rows. */
function span(alert, timed = alert.started_at != null) {
  if (!timed) return [alert.onset_row, alert.row, alert.end_row];
  return [alert.onset_at, alert.started_at, alert.ended_at].map((time) => time && seconds(time));
}

const place = (x, timed) => (timed ? stamp(x) : `row ${whole(x)}`);

function lasted(alert) {
  const [, fired, end] = span(alert);
  if (alert.state === "firing") return report ? "to the end" : "still firing";
  return alert.started_at ? duration(Math.max(0, end - fired)) : count(end - fired, "row");
}

// Worst first. Each has a sign and a word, so that colour is never the only signal.
const SIGNS = {
  firing: "▲", incidents: "▲", failed: "✕", stale: "◌", learning: "◔", paused: "‖",
  watching: "●", clear: "●", resolved: "✓",
};
const badge = (state, text = state) =>
  h(`span.badge.${state}`, h("span", { ariaHidden: "true" }, SIGNS[state]), text);
