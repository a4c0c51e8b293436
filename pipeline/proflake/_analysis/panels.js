// The panels. Each turns its queries' rows into elements, or says why the run has nothing to show there.

const { base, answers } = JSON.parse(document.getElementById("data").textContent);
const rowsOf = (query) => {
  const { columns, rows } = answers[query];
  return rows.map((values) => Object.fromEntries(columns.map((column, index) => [column, values[index]])));
};
const [run] = rowsOf("run");
const [summary] = rowsOf("summary");
const isTimed = summary.steady_steps > 0;
const NO_TIMINGS = "This run has no timings. Add a RunMetadata to the graph, or capture a step with the profiler.";
const PER_STEP = isTimed
  ? `Per step${summary.steady_steps > 1 ? `: the mean of ${count(summary.steady_steps)} steps` : ""}. Ops that ran side by side add up to more than the step.`
  : "With no timings, these are the graph's static figures.";

function heading() {
  const paths = run.paths.slice(0, 3).join(", ") + (run.paths.length > 3 ? ` and ${run.paths.length - 3} more` : "");
  const tags = Object.entries(run.tags ?? {}).map(([key, value]) => chip(`${key} = ${value}`));
  return html("div", { class: "chips" },
    chip(run.kind.replaceAll("_", " ")), run.steps > 0 && chip(plural(run.steps, "step")), tags,
    paths !== document.querySelector("h1").textContent && chip(`from ${paths}`), run.lacks.map((lack) => chip(lack, "bad")));
}

function summaryPanel() {
  const s = summary;
  const figures = [
    ["Step time", s.median_micros, duration, s.steady_steps > 1 ? `median; p90 ${duration(s.p90_micros)}` : "one step"],
    ["Busy", s.busy_percent, percent, "of the step has work running"],
    ["Kernel time", s.accelerator_micros, duration, "per step, on accelerators"],
    ["Input wait", s.input_wait_percent, percent, "of the step"],
    ["FLOPs", s.float_ops, number, isTimed ? `per step; ${number(s.float_ops_per_second)} a second` : "static count"],
    ["Peak memory", s.peak_bytes, size, "held at one moment"],
    ["Parameters", s.parameters, number, count(s.parameters)],
    ["Nodes", s.nodes, count, `of ${plural(s.op_types, "op type")}`],
  ];
  const unknown = figures.filter(([, value]) => value == null).map(([label]) => label);
  return [
    html("div", { class: "tiles" }, figures.map(([label, value, show, detail]) => value != null && tile(label, show(value), detail))),
    unknown.length > 0 && note(`Not in this capture: ${unknown.join(", ").replace(/\b[A-Z](?=[a-z])/g, (first) => first.toLowerCase())}.`),
  ];
}

function diffPanel() {
  const [step, ...parts] = rowsOf("diff");
  const signed = (show) => (change) => change ? html("span", { class: change > 0 ? "bad" : "good" }, `${change > 0 ? "+" : "−"}${show(Math.abs(change))}`) : "";
  const change = (row, key) => (row[`base_${key}`] == null || row[`new_${key}`] == null ? null : row[`new_${key}`] - row[`base_${key}`]);
  const figures = [
    ["Step time", "micros", duration], ["Peak memory", "peak_bytes", size], ["Allocated", "bytes", size],
    ["FLOPs", "float_ops", number], ["Parameters", "parameters", number],
  ];
  const tiles = figures.filter(([, key]) => change(step, key) != null).map(([label, key, show]) =>
    tile(label, signed(show)(change(step, key)) || "same", `${show(step[`base_${key}`])} → ${show(step[`new_${key}`])}`));

  const judged = (verdict) => [step, ...parts].filter((row) => row.verdict === verdict).map((row) => (row === step ? "the step" : row.name));
  const verdict = judged("regression").length
    ? html("b", { class: "bad" }, `Over 5% slower, beyond noise: ${judged("regression").join(", ")}.`)
    : html("b", {}, judged("too few steps").length ? "Too few steps to tell a slowdown from noise." : "Nothing large is over 5% slower, beyond noise.");

  const rows = parts.map((row) => ({ ...row, ...Object.fromEntries(figures.map(([, key]) => [key, change(row, key)])) }));
  const status = (text, row) => (row.verdict === "regression" ? chip("regression", "bad") : text === "changed" ? "" : chip(text));
  const box = html("div");
  const levels = choice([{ label: "By op type", level: "op", title: "Op type" }, { label: "By scope", level: "scope", title: "Scope" }], ({ level, title }) => {
    const changed = rows.filter((row) => row.level === level);
    box.replaceChildren(!changed.length ? absent("Nothing changed.") : table([
      { label: title, key: "name", isText: true },
      { label: "Status", key: "status", isText: true, show: status },
      { label: "Base", key: "base_micros", show: duration },
      { label: "This run", key: "new_micros", show: duration },
      { label: "Time", key: "micros", show: signed(duration) },
      { label: "Relative", key: "change_percent", show: signed(percent) },
      ...figures.slice(2).map(([label, key, show]) => ({ label, key, show: signed(show) })),
    ], changed, 8));
  });
  levels.start();
  const steps = step.base_steps + step.new_steps > 0 && ` Medians of ${count(step.base_steps)} and ${plural(step.new_steps, "step")}. `;
  return [note(`From ${base} to this run.`, steps, steps && verdict), html("div", { class: "tiles" }, tiles), controls(levels.element), box];
}

function flamePanel() {
  const [scopes, frames] = [rowsOf("scope"), rowsOf("code")];
  if (!scopes.length) return [absent("No node of this run has a time, memory, FLOPs or parameters to draw.")];
  const whyNot = !frames.length && "There is no graph by code: the run has no Python stack traces, which come from an op log.";
  const trees = [{ label: "By scope", rows: scopes, isScope: true }, { label: "By code", rows: frames, whyNot }];
  return [note(PER_STEP, whyNot && ` ${whyNot}`), ...flameGraph(trees)];
}

function opsPanel() {
  const rows = rowsOf("ops");
  if (!rows.length) return [absent("This run has no graph nodes or framework ops.")];
  const figures = [
    { label: "Time", key: "micros", show: duration },
    { label: "Share of op time", key: "time_percent", show: meter },
    { label: "Allocated", key: "bytes", show: size, hint: "Bytes asked for in a step, whether or not they were freed again" },
    { label: "FLOPs", key: "float_ops", show: number },
    { label: "FLOP/s", key: "float_ops_per_second", show: number },
    { label: "Parameters", key: "parameters", show: number },
  ];
  const [types, nodes] = [rows.filter((row) => row.name == null), rows.filter((row) => row.name != null)];
  const opLink = (op) => html("button", { class: "link", title: "Show its nodes", onclick: () => showNodesOf(op) }, op);
  const byType = { label: "By op type", rows: types, first: [{ label: "Op type", key: "op", isText: true, show: opLink }, { label: "Nodes", key: "nodes", show: count }] };
  const byNode = { label: "By node", rows: nodes, first: [{ label: "Node", key: "name", isText: true }, { label: "Op type", key: "op", isText: true }] };
  const box = html("div");
  let view;

  function draw() {
    const sought = search.value;
    const isType = view === byNode && types.some((row) => row.op === sought);
    const kept = view.rows.filter((row) => (isType ? row.op === sought : contains(`${row.op} ${row.name ?? ""}`, sought)));
    box.replaceChildren(table([...view.first, ...figures], kept));
    if (view === byNode && nodes.length < summary.nodes) box.append(note(`The report holds the ${count(nodes.length)} costliest of ${count(summary.nodes)} nodes.`));
  }

  function showNodesOf(op) {
    search.value = op;
    views.choose(byNode);
  }

  const search = searchBox("Filter", draw);
  const views = choice([byType, byNode], (chosen) => draw((view = chosen)));
  views.start();
  return [note(PER_STEP), controls(views.element, search), box];
}

function stepsPanel() {
  if (!isTimed) return [absent(NO_TIMINGS)];
  const steps = rowsOf("steps");
  const warmUp = steps[0].is_warm_up && ` Step ${steps[0].step} is a warm-up, which the other panels leave out.`;
  return [note("From each step's first start to its last end.", warmUp), ...stepChart(steps, summary.median_micros)];
}

function memoryPanel() {
  const points = rowsOf("memory");
  if (!points.length) return [absent("This run has no allocation records. They come with a full trace, or with the TF2 profiler's memory events.")];
  const holders = rowsOf("holders");
  const columns = [
    { label: "Node", key: "name", isText: true },
    { label: "Op type", key: "op", isText: true },
    { label: "Allocator", key: "allocator", isText: true },
    { label: "Held", key: "bytes", show: size },
    { label: "Share of the peak", key: "percent", show: meter },
  ];
  return [
    note(`Bytes in use during step ${points[0].step}, the one with the highest peak, by replaying its allocations.`),
    ...memoryChart(points),
    holders.length > 0 && [html("h3", {}, "Held at the peak"), table(columns, holders, 6)],
  ];
}

function advicePanel() {
  const TITLES = { AcceleratorUtilizationChecker: "Accelerator use", ExpensiveOperationChecker: "Costliest ops, scopes and code", OperationChecker: "Choice of ops" };
  const rows = rowsOf("advice");
  if (!rows.length) return [absent(`tfprof's advisor has nothing to say about this run${isTimed ? "" : ", which has no timings"}.`)];
  return [
    note("What tfprof's advisor says, in its own figures, which include any warm-up."),
    ...rows.map(({ checker, report }, index) => [checker !== rows[index - 1]?.checker && html("h3", {}, TITLES[checker] ?? checker), html("pre", {}, report)]),
  ];
}

const PANELS = {
  summary: [summaryPanel, "summary", "run"],
  diff: [diffPanel, "diff"],
  flame: [flamePanel, "scope", "code"],
  ops: [opsPanel, "ops"],
  steps: [stepsPanel, "steps"],
  memory: [memoryPanel, "memory", "holders"],
  advice: [advicePanel, "advice"],
};

document.querySelector("header").append(heading());
for (const [id, [panel, ...queries]] of Object.entries(PANELS)) {
  const section = document.getElementById(id);
  if (!answers[queries[0]]) {
    section.remove();
    continue;
  }
  const sql = html("details", { class: "sql" }, html("summary", {}, "SQL"), queries.map((query) => html("pre", {}, answers[query].sql)));
  section.append(...present(panel()), sql);
  document.querySelector("nav").append(html("a", { href: `#${id}` }, section.querySelector("h2").textContent));
}
