// Finds the view for the address, gets its data, and redraws the parts that have changed.

const REFRESH_MS = 2000;
const crumbs = h("nav"), pulse = h("span.quiet"), message = h(".message", { role: "status" }), main = h("main");
const held = h("button.if-zoomed", { onclick: () => redraw(true) }, "Reset zoom");
// A report states the highest verdict where the live page has the latest.
for (const stream of report?.streams ?? []) {
  const scores = stream.history?.score.at(-1).filter((score) => score != null) ?? [];
  stream.score = scores.length ? Math.max(...scores) : null;
}
document.body.append(h("header.top", crumbs, held, pulse), message, main);
let shown = null;

async function api(path, body) {
  const post = body && { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  // Relative, for a proxy's sake, and without any password that the page's address may hold.
  const url = new URL(`api/v1/${path}`, location.origin + location.pathname);
  const response = await fetch(url, { ...post, signal: AbortSignal.timeout(30000) }).catch(() => {
    throw new Error("The monitor does not answer.");
  });
  const reply = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(reply.error ?? `The monitor answers ${response.status}.`);
  return reply;
}

function say(kind, text) {
  Object.assign(message, { className: `message ${kind}`, textContent: text });
}

async function load(kind, key) {
  if (!report) {
    if (kind === "incident") return api(`alerts/${encodeURIComponent(key)}`);
    if (kind !== "stream") return api("streams");
    const [stream, versions] = await Promise.all(["", "/versions"].map((end) => api(streamPath(key) + end)));
    return { ...stream, versions };
  }
  if (!kind) return report.streams;
  const alert = report.streams.flatMap((stream) => stream.alerts).find(({ id }) => id === key);
  const found = kind === "stream" ? report.streams.find(({ name }) => name === key) : alert;
  if (!found) throw new Error(`This report has no such ${kind}.`);
  return kind === "stream" ? found : { ...found, scene: report.scenes[key] };
}

function navigate(hash) {
  let [, kind, key] = hash.match(/^#\/(stream|incident)\/(.+)/) ?? [];
  key = new URLSearchParams(`key=${key?.replace(/[+&]/g, encodeURIComponent)}`).get("key");
  if (!kind && report?.streams.length === 1) [kind, key] = ["stream", report.streams[0].name];
  const view = { stream: streamView, incident: incidentView }[kind] ?? fleetView;
  shown = { kind, key, parts: view.map(([pick, draw]) => ({ pick, draw, slot: h("") })) };
  choices = {};
  const about = Object.entries(kind === "incident" ? {} : (report?.about ?? {}));
  main.replaceChildren(...shown.parts.map(({ slot }) => slot), ...about.map(([title, lines]) => card(`${title}, as read`, "", list(lines))));
  document.body.classList.remove("zoomed");
  dropUnusedPlots();
  showCrumbs(kind === "stream" && key);
  say("none", "");
  scrollTo(0, 0);
  refresh();
}

function showCrumbs(stream, incident) {
  crumbs.replaceChildren(h("a.brand", { href: "#/" }, "Ω omega-monitor"),
    ...[stream && link("stream", stream, stream), incident && h("span", "incident")].filter(Boolean));
  document.title = [stream, "omega-monitor"].filter(Boolean).join(" · ");
}

async function refresh() {
  const view = shown;
  clearTimeout(view.timer);
  const [data, error] = await load(view.kind, view.key).then((data) => [data], (error) => [null, error]);
  if (view !== shown) return;
  // Old figures must not pass for the present.
  main.classList.toggle("outdated", !!error);
  if (error) say("lost", `✕ ${error.message} ${view.data ? "What you see is out of date." : ""}`);
  else {
    if (message.matches(".lost")) say("none", "");
    if (view.kind === "incident" && !view.data) showCrumbs(data.stream, true);
    pulse.textContent = report ? "Report" : `Updated ${stamp(Date.now() / 1000).slice(11)} ${zone}`;
    view.data = data;
    redraw();
  }
  clearTimeout(view.timer);
  if (!report) view.timer = setTimeout(() => requestAnimationFrame(() => view === shown && refresh()), REFRESH_MS);
}

function redraw(anew = false) {
  const chosen = JSON.stringify(choices), asked = anew || chosen !== shown.chosen;
  shown.chosen = chosen;
  for (const part of shown.data ? shown.parts : []) {
    const picked = part.pick(shown.data), mark = JSON.stringify([picked]);
    const plots = part.slot.querySelector(".plot");
    // Nothing is replaced under a reader who has zoomed in, or is about to click or drag.
    const busy = (plots && zoomed()) || part.slot.querySelector(":active");
    if ((mark === part.mark && !(anew && plots)) || (busy && !asked)) continue;
    const focus = part.slot.contains(document.activeElement) && document.activeElement.href;
    part.mark = mark;
    part.slot.replaceChildren(...h("", part.draw(picked, shown.data)).childNodes);
    [...part.slot.querySelectorAll("a")].find(({ href }) => href === focus)?.focus({ preventScroll: true });
    // At once, or the page would be shorter for a moment and lose its place.
    part.slot.querySelectorAll(".plot").forEach((element) => element.draw());
  }
  dropUnusedPlots();
}

// In a notebook's frame, a link would be taken as one to the notebook itself.
addEventListener("click", (event) => {
  const target = event.target.closest("a");
  if (!target || location.protocol !== "about:") return;
  event.preventDefault();
  navigate(target.getAttribute("href"));
});
addEventListener("hashchange", () => navigate(location.hash));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => redraw(true));
navigate(location.hash);
