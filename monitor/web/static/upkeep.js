// The buttons, which only the live page has.

const streamPath = (name) => `streams/${encodeURIComponent(name)}`;

/** A button that posts `body()` to a stream, after the reader has agreed to the `question`. */
function action(label, name, verb, body, question, kind = "plain") {
  async function onclick({ target }) {
    const request = body();
    if (question && !confirm(question)) return;
    target.disabled = true;
    try {
      const reply = await api(`${streamPath(name)}/${verb}`, request);
      say("done", `✓ ${reply.message}`);
    } catch (error) {
      say("refused", `✕ ${label}: ${error.message}`);
    }
    target.disabled = false;
    refresh();
  }
  return h(`button.${kind}`, { onclick }, label);
}

const ACCEPTING = "Behaviour like this will stop alerting. You can roll it back on the stream's page.";

function incidentButtons({ id, stream, kind }) {
  const question = `Add this incident's rows to the reference? ${ACCEPTING}`;
  return kind !== "stale" &&
    h(".actions", action("Accept as normal", stream, "accept", () => ({ incident: id }), question, "primary"));
}

function streamButtons({ name, state, last_time }) {
  const length = h("select", { ariaLabel: "Length of the pause" }, ["1h", "4h", "12h", "1d", "7d"].map((d) => h("option", d)));
  const range = () => {
    const [from, to] = zoomed().map((x) => new Date(x * 1000).toISOString());
    return { from, to };
  };
  return h(".actions",
    last_time && action("Accept zoomed range", name, "accept", range, `Add these rows to the reference? ${ACCEPTING}`, "if-zoomed"),
    action("Relearn", name, "relearn", () => ({}), "Learn a new reference from now? The present one watches until that is ready."),
    state === "paused"
      ? action("Resume", name, "resume", () => ({}))
      : h("span.joined", action("Pause for", name, "pause", () => ({ duration: length.value })), length));
}

function versionsCard({ name, versions }) {
  const rows = [...versions].sort((a, b) => b.version - a.version).map(({ version, at, why, current }) => [
    `Version ${version}`, at && stamp(seconds(at)), why,
    current ? badge("watching", "in use") : action("Roll back", name, "rollback", () => ({ version }), `Go back to version ${version}?`),
  ]);
  return card("Versions of the reference", "", table("versions", ["Version", `Made (${zone})`, "Why", ""], rows));
}
