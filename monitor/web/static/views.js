// The three views. Each is a list of parts: [what it shows of the data, how to draw that].

const STREAMS_LISTED = 200, CHANNELS_SHOWN = 12, INCIDENTS_SHOWN = 6;
// What the reader has typed or unfolded in this view.
let choices = {};

const choose = (choice) => (Object.assign(choices, choice), redraw());
const searchBox = (placeholder) =>
  h("input", { type: "search", placeholder, ariaLabel: placeholder, oninput: (e) => choose({ words: e.target.value }) });
const matches = (...texts) =>
  (choices.words ?? "").toLowerCase().split(/\s+/).every((word) => texts.join(" ").toLowerCase().includes(word));

/** The first few items and, if there are more, a button that shows them all. */
function folded(items, few, noun) {
  if (choices[noun] || items.length <= few) return [items, null];
  const button = h("button.more", { onclick: () => choose({ [noun]: true }) }, `Show all ${count(items.length, noun)}`);
  return [items.slice(0, few), button];
}

function condition(stream) {
  if (report) return stream.state === "failed" ? "failed" : stream.incidents ? "incidents" : "clear";
  return stream.firing.some((alert) => alert.kind !== "stale") ? "firing" : stream.state;
}

function streamBadge(stream) {
  const state = condition(stream);
  // An alert stays open while its stream is paused or silent.
  const also = state === "firing" && stream.state !== "watching" && [" ", badge(stream.state)];
  return [badge(state, state === "incidents" ? count(stream.incidents, "incident") : state), also];
}

function meter(share, text, kind) {
  const fill = h("i");
  fill.style.width = percent(Math.max(0, Math.min(1, share)));
  return h(`span.meter.${kind}`, h("span", fill), text);
}

function gauge({ state, progress, score }) {
  if (state === "learning") return meter(progress, `${percent(progress)} learned`, "progress");
  if (score == null) return h("span.quiet", "no score");
  return meter(score / 2, score < 10 ? score.toFixed(2) : number(score, 2), score >= 1 ? "over" : "under");
}

function news(stream) {
  const alerts = report ? stream.alerts.slice(0, 1) : stream.firing.filter((alert) => alert.kind !== "stale");
  const filling = stream.state === "watching" && stream.score == null && "no verdict for the latest row yet";
  return [alerts.map((alert) => h("", link("incident", alert.id, alert.summary))), h(".quiet", stream.reason || (!report && filling))];
}

const fleetView = [
  [() => null, () => h(".title", h("h1", "Streams"), searchBox("Search names, states, channels"))],
  [(streams) => streams.map(condition), (states) =>
    h(".tally", Object.keys(SIGNS).filter((state) => states.includes(state)).map((state) =>
      badge(state, `${whole(states.filter((s) => s === state).length)} ${state === "incidents" ? "with incidents" : state}`)))],
  [(streams) => [streams.map((s) => [s.name, s.rows, s.state, s.reason, s.firing]), choices], (_, streams) => {
    const rank = (stream) => Object.keys(SIGNS).indexOf(condition(stream));
    const over = (stream) => (stream.score >= 1 ? stream.score : 0); // Healthy streams keep their places.
    const found = streams
      .filter((s) => matches(s.name, condition(s), report ? "" : s.state, s.reason, Object.values(s.labels ?? {}), s.channels))
      .sort((a, b) => rank(a) - rank(b) || over(b) - over(a) || a.name.localeCompare(b.name, "en", { numeric: true }));
    const [shown, more] = folded(found, STREAMS_LISTED, "stream");
    const heads = ["State", "Stream", report ? "Peak verdict" : "Verdict (limit 1)", report ? "First incident" : "What is happening", "Rows"];
    const rows = shown.map((s) => [streamBadge(s), link("stream", s.name, s.name), gauge(s), news(s), whole(s.scored ?? s.rows)]);
    const nothing = streams.length ? "No stream matches." : "No stream has sent data yet.";
    return h("section", rows.length ? table("fleet", heads, rows) : h("p.quiet", nothing), more);
  }],
  [workerRows, (rows) => rows.length > 0 && card("Workers", "", table("figures", ["Worker", "Streams", "Rows waiting"], rows))],
];

function workerRows(streams) {
  const workers = [...new Set(streams.map((s) => s.worker).filter(Boolean))].sort();
  return workers.map((name) => {
    const own = streams.filter((s) => s.worker === name);
    return [name, whole(own.length), whole(own.reduce((sum, s) => sum + s.backlog, 0))];
  });
}

function verdictChart(frame, height) {
  return timeChart("", frame, [{ edges: frame.score }], { height, unit: "Verdict (× limit)", verdict: true });
}

function framed({ history, alerts, labelled }) {
  const shaded = alerts.filter((alert) => alert.kind !== "stale").map((alert) => span(alert, history.timed).slice(1));
  // The last point stands for all the rows up to the end.
  const within = ([from, to]) => [Math.min(from, history.x.at(-1)), to];
  return { ...history, shaded: shaded.map(within), labelled };
}

function historyCard(stream) {
  if (!stream.history) return null;
  const frame = framed(stream), size = frame.rows_per_point;
  const notes = [
    stream.incidents > stream.alerts.length ? "Only the listed incidents are shaded." : "Incidents are shaded.",
    stream.labelled && "Bars below mark the labels.",
    size > 1 && `Each point spans the lowest to the highest of ${whole(size)} rows.`, "Drag to zoom.",
  ];
  const subspace = frame.subspace[0].some((value) => value != null) && timeChart(
    "Change of shape, a(D, D′)", frame, [{ edges: frame.subspace, sparse: true }],
    { height: 130, unit: "a(D, D′)", range: [0, 1.05], note: "0 when a window looks like the reference, 1 when nothing is shared" });
  return card("Verdict", notes.filter(Boolean).join(" "), verdictChart(frame, 200), subspace);
}

function incidentsCard({ alerts, incidents }) {
  if (!alerts.length) return null;
  const [shown, more] = folded(report ? alerts : [...alerts].reverse(), INCIDENTS_SHOWN, "incident");
  const rows = shown.map((alert) => [
    badge(alert.state), place(span(alert)[1], alert.started_at), lasted(alert), link("incident", alert.id, alert.summary),
  ]);
  const heads = ["State", alerts[0].started_at ? `Fired (${zone})` : "Fired", "Lasted", "What happened"];
  const note = incidents > alerts.length && `The ${report ? "first" : "latest"} ${whole(alerts.length)} of ${whole(incidents)}.`;
  return card("Incidents", note, table("incidents", heads, rows), more);
}

function channelCharts(stream) {
  if (!stream.history) return null;
  const frame = framed(stream), blamed = (report ? stream.alerts[0] : stream.alerts.at(-1))?.channels ?? [];
  const rank = ([name]) => (blamed.includes(name) ? blamed.indexOf(name) : blamed.length);
  const found = frame.channels.filter(([name]) => matches(name)).sort((a, b) => rank(a) - rank(b));
  const [shown, more] = folded(found, CHANNELS_SHOWN, "channel");
  const note = (name) => blamed.includes(name) && `▲ named in the ${report ? "first" : "latest"} incident`;
  const charts = shown.map(([name, edges]) => timeChart(name, frame, [{ edges }], { height: 130, note: note(name) }));
  return h("section", h(".grid", charts), more, !found.length && h("p.quiet", "No channel matches."));
}

function dependenceCard([dependence, total]) {
  if (!dependence) return null;
  const { channels, pairs } = dependence, now = report ? "At the end" : "Now";
  const names = shortened(channels);
  const change = ([, , usual, latest]) => (latest == null ? 0 : Math.abs(latest - usual));
  const rows = [...pairs].sort((a, b) => change(b) - change(a)).slice(0, 8).map(([i, j, usual, latest]) =>
    [`${names[i]} and ${names[j]}`, usual?.toFixed(2), latest?.toFixed(2) ?? "–"]);
  const some = channels.length < total ? ` Shows ${channels.length} of ${whole(total)} channels.` : "";
  return card("Which channels move together", `HSIC, from 0 (unrelated) to 1 (in lockstep, the strongest colour).${some}`,
    h(".grid", matrix("Reference", dependence, 2), matrix(now, dependence, 3),
      table("figures", ["Largest changes", "Reference", now], rows)));
}

function referenceCard([reference, budget, interval, unwatched = [], notes = []]) {
  if (!reference) return null;
  const lines = [
    ...Object.entries(reference.set_aside).map(([name, why]) => `${name} is set aside: ${why}.`),
    ...reference.abnormal.map(([first, end]) => `Rows ${whole(first)} to ${whole(end - 1)} look abnormal, and were not learned.`),
    ...unwatched.map((name) => `${name} is not watched: the reference has no values for it.`),
    ...reference.notes, ...notes,
  ];
  return card("Reference", "What the monitor takes as normal.", facts([
    ["Rows", whole(reference.rows)], ["Worth", `${count(reference.effective_rows, "independent row")}`],
    ["Interval", interval && duration(interval)],
    ["False-alert budget", `one in ${count(budget, "row")}${interval ? ` (${duration(budget * interval)})` : ""}`],
  ]), list(lines));
}

const list = (lines) => lines.length > 0 && h("ul", lines.map((line) => h("li", line)));
const plotted = (stream) => [stream.history?.end, stream.rows, stream.alerts.map((alert) => alert.state)];

const streamView = [
  [(s) => [condition(s), s.state], (_, s) => h(".title", h("h1", s.name), streamBadge(s), !report && streamButtons(s))],
  [(s) => [s.rows, s.reason, s.firing], (_, s) => [
    !report && h(".lead", news(s)),
    facts([
      [report ? "Peak verdict" : "Verdict (limit 1)", gauge(s)], ["Channels", whole(s.channels.length)],
      [report ? "Rows scanned" : "Rows", whole(s.scored ?? s.rows)],
      ["Latest row", s.last_time && `${stamp(seconds(s.last_time))} ${zone}`], ["Not scanned", report && s.reason],
      ["Worker", s.worker],
    ]),
  ]],
  [plotted, (_, s) => historyCard(s)],
  [(s) => [s.alerts, choices.incident], (_, s) => incidentsCard(s)],
  [(s) => s.against_labels, (lines) => lines && card("Against the labels", "", list(lines))],
  [(s) => !s.history, (none) => !none && h(".title.sub", h("h2", "Channels"), searchBox("Search channels"))],
  [(s) => [plotted(s), choices], (_, s) => channelCharts(s)],
  [(s) => [s.dependence, s.channels.length], dependenceCard],
  [(s) => [s.reference, s.false_alarm_every, s.interval_seconds, s.new_channels, s.notes], referenceCard],
  [(s) => s.versions, (versions, s) => versions?.length > 0 && versionsCard(s)],
];

const PAIR_CHANGES = { lost: "no longer move together", gained: "now move together", broken: "have left their usual relation" };

function pairNote({ change, usual, now }) {
  return PAIR_CHANGES[change] + (usual == null ? "" : ` (HSIC ${number(usual, 2)} → ${number(now, 2)})`);
}

function sceneCards(alert) {
  const { scene, blame, pair_changes } = alert;
  const means = ({ observed, expected }) => expected != null && `${number(observed)}, expected ${number(expected)}`;
  const unplotted = blame.slice(scene?.channels.length ?? 0).map((b) => [b.channel, percent(b.share), means(b)]);
  const rest = unplotted.length > 0 && table("figures", ["Channel", "Share", "When it fired"], unplotted);
  if (!scene) return blame.length > 0 && card("Channels", "No rows were kept for this incident.", rest);
  const [onset, ...shaded] = span(alert, scene.timed), frame = { ...scene, onset, shaded: [shaded] };
  const charts = scene.channels.map(([name, observed, expected], rank) => {
    const of = blame.find((b) => b.channel === name);
    const note = [meter(of.share, `${percent(of.share)} of the evidence`, "share"), means(of) && `when it fired: ${means(of)}`];
    const lines = [{ name: "expected", edges: [expected], dashed: true }, { name: "observed", edges: [observed] }];
    return timeChart(`${rank + 1}. ${name}`, frame, lines, { height: rank ? 160 : scene.channels.length > 1 ? 200 : 310, note });
  });
  const key = (kind, text) => h(`span.key.${kind}`, text);
  const clouds = scene.pairs.map((pair, i) => scatter(pair_changes[i].channels, pair, pairNote(pair_changes[i])));
  return h(clouds.length ? ".beside" : "",
    h("", card("Channels, most to blame first", [key("observed", "observed"), key("expected", "expected"), key("alarm", "alert firing")], charts, rest),
      card("Verdict", "", verdictChart(frame, scene.channels.length > 1 ? 140 : 190))),
    clouds.length > 0 && card("Changed pairs", [key("before", "before (reference)"), key("after", "after")], clouds));
}

const incidentView = [
  [(a) => [a.state, a.ended_at], (_, alert) => {
    const [onset, fired] = span(alert), timed = alert.started_at != null;
    const when = (x) => `${place(x, timed)} ${timed ? zone : ""}`;
    return [
      h(".title", badge(alert.state), h("span.quiet", `${alert.kind} alert on ${alert.stream}`), !report && incidentButtons(alert)),
      h("h1.summary", alert.summary),
      facts([["Began about", when(onset)], ["Fired", when(fired)], ["Lasted", lasted(alert)], ["Seen by", alert.detectors.join(", ")]]),
    ];
  }],
  [(a) => [a.state, a.scene?.x.length], (_, alert) => sceneCards(alert)],
];
