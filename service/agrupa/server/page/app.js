import { analyze, curlCommand, listMethods, post } from "./api.js";
import { columnOptions, rowOf, showColumns } from "./columns.js";

const byId = (id) => document.getElementById(id);
const state = { file: null, key: "", running: null, retry: null, finished: null };

function optionsIn(container) {
  const options = {};
  for (const { dataset, value } of container.querySelectorAll("[data-option]")) {
    if (!value) continue;
    if ("list" in dataset) options[dataset.option] = value.split(/[\s,;]+/).filter(Boolean).map(Number);
    else options[dataset.option] = "json" in dataset ? JSON.parse(value) : value;
  }
  return options;
}

// Each error goes beside the column or the option that it names.
function showErrors(errors, elsewhere) {
  const notes = errors.map(({ column, option, message }) => {
    const control = [...document.querySelectorAll("[data-option]")].find((one) => one.dataset.option === option);
    const note = Object.assign(document.createElement("p"), { className: "error", role: "alert", textContent: message });
    (rowOf(column) ?? control?.parentElement ?? elsewhere).append(note);
    note.closest("details")?.setAttribute("open", "");
    return note;
  });
  notes[0]?.scrollIntoView({ block: "center" });
}

async function attempt(step, elsewhere) {
  document.querySelectorAll(".error").forEach((note) => note.remove());
  state.running?.abort();
  const running = (state.running = new AbortController());
  try {
    await step(running.signal);
  } catch (error) {
    if (running.signal.aborted) return;
    if (error.status === 401) {
      state.retry = () => attempt(step, elsewhere);
      byId("key-form").hidden = false;
      byId("key").focus();
      if (state.key) showErrors([{ message: "That key was not accepted." }], byId("key-form"));
    } else {
      showErrors(error.errors?.length ? error.errors : [{ message: error.message }], elsewhere);
    }
  }
}

async function readColumns(signal) {
  for (const id of ["columns-panel", "run-form", "result"]) byId(id).hidden = true;
  showColumns([]);
  byId("chosen").textContent = state.file.name;
  const request = { file: state.file, options: optionsIn(byId("reading")), key: state.key };
  const table = await (await post("columns", request, "application/json", signal)).json();
  byId("chosen").textContent = `${state.file.name}: ${table.n.toLocaleString()} rows`;
  showColumns(table.columns);
  const notes = table.warnings.map(({ message }) => Object.assign(document.createElement("li"), { textContent: message }));
  byId("notes").replaceChildren(...notes);
  byId("columns-panel").hidden = byId("run-form").hidden = false;
  showErrors(table.errors, byId("table-errors"));
}

function choose(file) {
  if (!file) return;
  state.file = file;
  for (const control of document.querySelectorAll("[data-option]")) control.value = "";
  attempt(readColumns, byId("table-errors"));
}

async function run(signal) {
  const options = { ...optionsIn(byId("reading")), ...columnOptions(), ...optionsIn(byId("run-form")) };
  const request = { file: state.file, options, key: state.key };
  byId("result").hidden = true;
  byId("progress").removeAttribute("value");
  byId("progress").hidden = byId("cancel").hidden = false;
  try {
    const showProgress = ({ stage, fraction }) => {
      byId("progress").value = fraction;
      byId("stage").textContent = stage;
    };
    state.finished = { request, result: await analyze(request, showProgress, signal) };
  } finally {
    byId("progress").hidden = byId("cancel").hidden = state.running.signal === signal;
    byId("stage").textContent = "";
  }
  byId("curl").textContent = curlCommand(request);
  byId("copied").textContent = "";
  byId("report").srcdoc = state.finished.result.report;
  byId("result").hidden = false;
  byId("result-title").focus();
}

function save(name, content, type) {
  const href = URL.createObjectURL(new Blob([content], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function saveLabels(signal) {
  // The same request gives the same clusters, and the service writes a CSV that is safe in a spreadsheet.
  const { request } = state.finished;
  const csv_style = (0.5).toLocaleString().includes(",") ? "semicolon" : "comma";
  const response = await post("analyze", { ...request, options: { ...request.options, csv_style } }, "text/csv", signal);
  save("labels.csv", await response.blob(), "text/csv");
}

async function copyCommand() {
  getSelection().selectAllChildren(byId("curl"));
  // Browsers offer the clipboard only on HTTPS and localhost.
  const copied = await navigator.clipboard?.writeText(byId("curl").textContent).then(() => true, () => false);
  byId("copied").textContent = copied ? "Copied." : "Selected: press Ctrl+C.";
}

function fitReport() {
  const report = byId("report");
  report.style.height = `${(report.contentDocument?.body?.offsetHeight ?? 0) + 24}px`;
}

const on = (id, event, act) => byId(id).addEventListener(event, act);
const onSubmit = (id, act) =>
  on(id, "submit", (event) => {
    event.preventDefault();
    act();
  });

on("file", "change", (event) => choose(event.target.files[0]));
on("reading", "change", () => state.file && attempt(readColumns, byId("table-errors")));
for (const button of document.querySelectorAll("[data-example]")) {
  const name = button.dataset.example;
  button.addEventListener("click", async () => choose(new File([await (await fetch(`page/${name}`)).blob()], name)));
}
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    event.preventDefault();
    byId("drop").classList.toggle("over", name === "dragover");
    if (name === "drop") choose(event.dataTransfer.files[0]);
  });
}
onSubmit("run-form", () => attempt(run, byId("run-errors")));
onSubmit("key-form", () => {
  state.key = byId("key").value;
  byId("key-form").hidden = true;
  state.retry();
});
on("cancel", "click", () => state.running.abort());
on("save-labels", "click", () => attempt(saveLabels, byId("run-errors")));
on("save-model", "click", () => save("model.json", JSON.stringify(state.finished.result.model), "application/json"));
on("save-report", "click", () => save("report.html", state.finished.result.report, "text/html"));
on("copy", "click", copyCommand);
on("report", "load", fitReport);
addEventListener("resize", fitReport);
for (const { name, title } of await listMethods()) byId("method").add(new Option(title, name));
