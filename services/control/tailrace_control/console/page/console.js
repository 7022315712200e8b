// Names and causes are users' text: they enter the page only as text nodes.

const STATES = ["held", "differs", "incomplete", "stale", "copying", "live"];
const TITLES = {
  stall: "is not moving", held: "is held", differs: "differs", retention: "will expire", wal: "is filling the disk", dead_letters: "has dead letters",
  drift: "has drifted", scrub: "is not keeping up", unapplied: "has changes that are not applied",
};
const WARNINGS = ["drift", "scrub", "unapplied"];
const PAGE = 50, MOST_ALERTS = 10, MOST_COPIES = 12, HIDDEN_SECONDS = 10;

const $ = (id) => document.getElementById(id);
const view = { state: "", shown: PAGE, allAlerts: false, latest: null, rows: [], samples: [] };

function make(tag, attributes, ...children) {
  const drawn = ["svg", "line", "path", "text"].includes(tag);
  const element = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "tone") element.style.setProperty("--tone", value);
    else element.setAttribute(name, value);
  }
  element.append(...children.filter(Boolean));
  return element;
}

// What has not changed stays, so that a selected command is still selected when the figures beside it change.
function patch(parent, children) {
  children.forEach((child, place) => {
    const old = parent.childNodes[place];
    if (!old) parent.append(child);
    else if (old.cloneNode().isEqualNode(child.cloneNode())) patch(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function fill(id, children, otherwise = "") {
  patch($(id), children.length || !otherwise ? children : [make("li", { class: "quiet" }, otherwise)]);
}

const count = (number) => number.toLocaleString("en");
const quiet = (text) => text && make("p", { class: "quiet" }, text);
const clock = (at) => new Date(at * 1000).toLocaleTimeString([], { hourCycle: "h23" });
const moment = (at) => `${new Date(at * 1000).toLocaleDateString()} ${clock(at)}`;

function span(seconds) {
  if (seconds === null) return "unknown";
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

const ago = (time) => `${span(Math.max(0, view.latest.now - Date.parse(time) / 1000))} ago`;

// Targets that agree about a table share a row, with their oldest proof. The worst states come first.
function tableRows(state) {
  const rows = new Map();
  for (const [target, { tables }] of Object.entries(state.targets)) {
    for (const [name, table] of Object.entries(tables)) {
      const key = JSON.stringify([name, table.state, table.cause, table.remedy, table.drifted && table.drift, table.repaired_at,
        table.dead_letters, table.dropped_letters, table.dead_letter_cause]);
      if (!rows.has(key)) rows.set(key, { ...table, name, targets: [] });
      const row = rows.get(key);
      row.targets.push(target);
      if ((table.verified_at ?? "") < (row.verified_at ?? "")) row.verified_at = table.verified_at;
    }
  }
  return [...rows.values()].sort((a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state) || (a.name < b.name ? -1 : 1));
}

// A line may end between a command's words, but not at the hyphens of an option.
const unbroken = (command) => command.split(/( +)/).map((part) => (part.trim() ? make("span", {}, part) : part));

// One click selects the command at the end of a remedy.
function fix(remedy) {
  if (!remedy) return null;
  const [, words, command] = remedy.match(/^(|.*: )(tailrace .*)$/s) ?? [null, remedy];
  return make("p", {}, make("strong", {}, "Fix: "), words, command && make("code", {}, ...unbroken(command)));
}

function alertCard(tone, title, cause, remedy) {
  return make("div", { class: `card alert ${tone}` }, make("h2", {}, title), make("p", {}, cause), fix(remedy));
}

// Outages come first, and are never folded away.
function showAttention({ alerts, targets }) {
  const most = view.allAlerts ? alerts.length : MOST_ALERTS + alerts.filter(({ kind }) => kind === "stall").length;
  fill("alerts", alerts.slice(0, most).map(({ kind, subject, target, cause, remedy }) =>
    alertCard(WARNINGS.includes(kind) ? "stale" : "held", `${subject} ${TITLES[kind]}${target && ` in ${target}`}`, cause, remedy)));
  $("all-alerts").hidden = alerts.length <= most;
  $("all-alerts").textContent = `Show the other ${count(alerts.length - most)}`;
  const worst = view.rows[0]?.state ?? "copying";
  const paused = Object.keys(targets).filter((name) => targets[name].paused);
  const calm = { live: "Every table is live", copying: "Copying", stale: "Catching up", incomplete: "Rows are missing" }[worst];
  $("verdict").className = alerts.length ? "held" : worst;
  $("verdict").textContent = alerts.length ? `${count(alerts.length)} to look at` : paused.length ? `Paused: ${paused.join(", ")}` : calm;
}

function showPicture(state) {
  const box = (stage, title, tone, ...lines) =>
    make("div", { class: `stage ${tone} ${stage === state.bottleneck.stage ? "slowest" : ""}` }, make("strong", {}, title), ...lines.map(quiet));
  const service = (stage, title, { up, cause, rows_per_second }, lag, paused = false) =>
    box(stage, title, !up ? "held" : cause ? "stale" : "live",
      !up ? "down" : paused ? "paused" : cause ? "not moving" : `${count(rows_per_second)} rows/s`, `lag ${span(lag)}`);
  const columns = [
    [box("source", `source: ${state.source}`, "", state.position)],
    [service("capture", "capture", state.capture, state.capture_lag_seconds)],
    [service("router", "router", state.router, state.router_lag_seconds)],
    Object.entries(state.targets).map(([name, t]) => service(`writer ${name}`, name, t.writer, t.lag_seconds, t.paused)),
  ];
  fill("picture", columns.map((boxes) => make("div", { class: "stages" }, ...boxes)));
  const { stage, why } = state.bottleneck;
  $("bottleneck").textContent = stage ? `The bottleneck is ${stage}: ${why}.` : `No bottleneck: ${why}.`;
}

function showChart(id, spell) {
  const { samples } = view, width = $(id).clientWidth, [left, top, bottom] = [44, 8, 124];
  if (!samples.length) return;
  const names = [...new Set(samples.flatMap((sample) => Object.keys(sample[id])))];
  const peak = Math.max(1, ...samples.flatMap((sample) => Object.values(sample[id])));
  const unit = 10 ** Math.floor(Math.log10(peak)), most = [1, 2, 4, 6, 8, 10].find((step) => step * unit >= peak) * unit;
  const last = samples.at(-1), first = Math.min(samples[0].at, last.at - 60);
  const x = (at) => (left + ((at - first) / (last.at - first)) * (width - left - 2)).toFixed(1);
  const y = (value) => (bottom - (value / most) * (bottom - top)).toFixed(1);
  const tone = (place) => `var(--series-${place % 6})`;
  const path = (name) => samples.map((sample, place) => {
    const value = sample[id][name] ?? null, joined = (samples[place - 1]?.[id][name] ?? null) !== null;
    return value === null ? "" : `${joined ? "L" : "M"}${x(sample.at)} ${y(value)}h0`;
  }).join("");
  const grid = [0, most / 2, most].flatMap((value) => [
    make("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
    make("text", { x: left - 6, y: +y(value) + 4, "text-anchor": "end" }, value.toLocaleString("en", { notation: "compact" })),
  ]);
  fill(id, [
    make("svg", { role: "img", "aria-label": `${id} by target since ${clock(first)}` }, ...grid,
      make("text", { x: left, y: 141 }, clock(first)), make("text", { x: width, y: 141, "text-anchor": "end" }, clock(last.at)),
      ...names.map((name, place) => make("path", { d: path(name), tone: tone(place) }))),
    ...names.map((name, place) => make("span", { class: "key", tone: tone(place) }, `${name} ${spell(last[id][name] ?? null)}`)),
  ]);
}

function showCharts() {
  showChart("lag", span);
  showChart("rate", (rate) => count(rate ?? 0));
}

function showCopies() {
  const copies = [...new Map(view.rows.filter((row) => row.copied_rows).map((row) => [row.name, row])).values()];
  $("copying").hidden = !copies.length;
  fill("copies", copies.slice(0, MOST_COPIES).map((row) => {
    const total = Math.max(row.estimated_rows, row.copied_rows), left = row.seconds_left === null ? "" : `, ${span(row.seconds_left)} left`;
    return make("div", { class: "copy" }, make("span", {}, row.name), make("progress", { max: total, value: row.copied_rows, "aria-label": row.name }),
      quiet(`${count(row.copied_rows)} of about ${count(total)} rows, ${count(row.rows_per_second)}/s${left}`));
  }));
}

function showTables() {
  const text = $("search").value.toLowerCase();
  const found = view.rows.filter((row) => row.name.toLowerCase().includes(text));
  const inState = (state) => found.filter((row) => !state || row.state === state);
  const tables = (state) => count(new Set(inState(state).map((row) => row.name)).size);
  for (const button of $("states").children) {
    const state = button.value;
    button.textContent = `${state || "all"} ${tables(state)}`;
    button.setAttribute("aria-pressed", state === view.state);
    button.hidden = !(!state || state === view.state || inState(state).length || button === document.activeElement);
  }
  const rows = inState(view.state);
  fill("tables", rows.slice(0, view.shown).map((row) => make("tr", {},
    make("td", {}, row.name), make("td", { class: `state ${row.state}` }, row.state), make("td", {}, row.targets.join(", ")),
    make("td", { title: row.verified_at ?? "" }, row.verified_at ? ago(row.verified_at) : "not yet"),
    make("td", { class: "wide" }, row.channel),
    make("td", {}, row.cause, fix(row.remedy), quiet(row.drifted && row.drift && `${count(row.drift)} rows had drifted`),
      quiet(row.repaired_at && `Last repaired ${ago(row.repaired_at)}; repairs: ${count(row.repairs)}`)))));
  const none = `No ${view.state && `"${view.state}" `}table${text ? ` matches "${$("search").value}"` : " is listed"}.`;
  $("no-tables").textContent = rows.length ? "" : none;
  $("more").hidden = rows.length <= view.shown;
  $("more").textContent = `Show more of ${count(rows.length)}`;
}

function showLetters() {
  const lettered = view.rows.filter((row) => row.dead_letters || row.dropped_letters);
  fill("letters", lettered.slice(0, PAGE).map((row) => make("li", {},
    `${row.name} in ${row.targets.join(", ")}: ${count(row.dead_letters)} open, ${count(row.dropped_letters)} dropped`, quiet(row.dead_letter_cause))), "None.");
}

function showScrub({ scrub, targets }) {
  const lines = Object.entries(targets).map(([name, target]) => {
    const tables = Object.values(target.tables), proofs = tables.map((table) => table.verified_at).filter(Boolean).sort();
    const repairs = tables.reduce((sum, table) => sum + table.repairs, 0);
    const [waiting, unverifiable] = [scrub?.waiting, scrub?.unverifiable].map((causes) => new Map(Object.entries(causes ?? {})).get(name));
    return make("li", {}, make("strong", {}, name), ` ${count(proofs.length)} of ${count(tables.length)} tables verified`,
      proofs.length && `, the oldest ${ago(proofs[0])}`, repairs && `; repairs: ${count(repairs)}`,
      quiet(waiting && `Left alone for now: ${waiting}`), quiet(unverifiable && `Cannot be compared: ${unverifiable}`));
  });
  const [tone, state] = !scrub ? ["", "off"] : !scrub.up ? ["held", "down"] : scrub.behind ? ["stale", "behind"] : scrub.cause ? ["stale", "not moving"] : ["live", "up"];
  const due = scrub?.up && scrub.due && `, with ${count(scrub.due)} to compare`;
  fill("scrub", [make("li", {}, make("span", { class: `state ${tone}` }, state), due, quiet(scrub?.cause)), ...lines]);
}

function showVerify({ verify, verify_command }) {
  const line = (label, names) => quiet(names.length && `${label}: ${names.slice(0, 10).join(", ")}`);
  const targets = Object.entries(verify?.targets ?? {}).map(([name, { equal, different, undecided, source_rows }]) => make("li", {},
    make("span", { class: `state ${different.length ? "held" : undecided.length ? "stale" : "live"}` }, name),
    ` ${count(equal)} of ${count(equal + different.length + undecided.length)} tables equal, ${count(source_rows)} rows`,
    line("Different", different), line("Undecided", undecided)));
  const when = verify && make("li", { class: "quiet" }, moment(verify.at) + (verify.partial ? ", of some tables" : ""));
  fill("verify", verify ? [when, ...targets] : [], `None yet. Run: ${verify_command}`);
}

function showChanges(changes) {
  fill("changes", changes.map(({ at, kind, table, what }) =>
    make("li", {}, make("strong", {}, table), ` ${kind}${what && `: ${what}`}`, quiet(moment(at)))), "None yet.");
}

function showState(state) {
  Object.assign(view, { latest: state, rows: tableRows(state) });
  $("name").textContent = state.pipeline;
  document.title = `${state.alerts.length ? "(!) " : ""}${state.pipeline} - Tailrace`;
  document.body.classList.remove("lost");
  for (const show of [showAttention, showPicture, showCopies, showTables, showLetters, showScrub, showVerify]) show(state);
}

// Old figures must not pass for new ones.
function showLoss({ message, remedy }) {
  document.body.classList.add("lost");
  $("verdict").className = "held";
  $("verdict").textContent = "State unknown";
  document.title = `(!) State unknown - ${view.latest ? `${view.latest.pipeline} - ` : ""}Tailrace`;
  $("all-alerts").hidden = true;
  fill("alerts", [alertCard("held", "The pipeline's state cannot be read", message, remedy)]);
}

// A hidden tab asks less often, but it must go on asking, since its title is all that can be seen of it.
async function pause(seconds) {
  const longest = Date.now() + HIDDEN_SECONDS * 1000;
  do await new Promise((wake) => setTimeout(wake, seconds * 1000)); while (document.hidden && Date.now() < longest);
}

async function keepAsking(path, seconds, show, fail = () => {}) {
  for (;;) {
    try {
      const answer = await fetch(new URL(`api/${path}`, location.origin + location.pathname), { signal: AbortSignal.timeout(15000) });
      (answer.ok ? show : fail)(await answer.json());
    } catch {
      fail({ message: "The console does not answer." });
    }
    await pause(seconds);
  }
}

fill("states", ["", ...STATES].map((state) => make("button", { value: state, class: state && `state ${state}`, hidden: "" })));
$("all-alerts").addEventListener("click", () => { view.allAlerts = true; showAttention(view.latest); });
$("search").addEventListener("input", showTables);
$("more").addEventListener("click", () => { view.shown += 4 * PAGE; showTables(); });
$("states").addEventListener("click", ({ target }) => {
  if (target.value === undefined) return;
  Object.assign(view, { state: target.value, shown: PAGE });
  showTables();
});
addEventListener("resize", showCharts);
keepAsking("state", 2, showState, showLoss);
keepAsking("samples", 5, (samples) => { view.samples = samples; showCharts(); });
keepAsking("schema-changes", 5, showChanges);
