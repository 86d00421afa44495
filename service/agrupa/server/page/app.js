// The page's flow: choose a table, check its columns, and analyse it or place its rows.

import { Problem, follow, listMethods, post } from "./api.js";
import { columnOptions, forgetCorrections, showColumns, showSetAside } from "./columns.js";
import { byId, on } from "./dom.js";
import { showErrors, showWarnings } from "./messages.js";
import { clearOptions, optionsIn, showSheets } from "./options.js";
import { forgetPlaced, place } from "./placing.js";
import { markIfOutdated, showResult } from "./result.js";
import { attempt, showProgress } from "./work.js";

// The `file`, its address if it is an example, and how many have been chosen so far.
let chosen = { file: null, origin: null, count: 0 };

// A copy in memory, which outlasts changes on disk. Browsers refuse to read a file that has changed since it was picked.
async function snapshot() {
  const { file } = chosen;
  const bytes = await file.arrayBuffer().catch(() => {
    throw new Problem({ detail: `${file.name} has changed or moved. Pick it again: your settings will stay.` });
  });
  return new File([bytes], file.name);
}

function readingOptions() {
  const { distances, ...reading } = optionsIn(byId("reading"));
  return reading;
}

function analysisOptions() {
  const reading = optionsIn(byId("reading"));
  return { ...reading, ...(!reading.distances && columnOptions()), ...optionsIn(byId("run-form")) };
}

const formAsItIs = () => JSON.stringify([chosen.count, analysisOptions()]);

async function newRequest() {
  const options = analysisOptions();
  const { id_column, missing } = options;
  const request = { origin: chosen.origin, form: formAsItIs(), reading: { ...readingOptions(), id_column, missing } };
  return { ...request, options, file: await snapshot() };
}

function showSteps(...shown) {
  for (const id of ["columns-panel", "run-form", "placing-form"]) byId(id).hidden = !shown.includes(id);
}

async function readColumns(signal) {
  showSteps();
  showColumns([]);
  forgetPlaced();
  byId("chosen").textContent = chosen.file.name;
  if (optionsIn(byId("reading")).distances) return showSteps("run-form");
  const request = { file: await snapshot(), options: readingOptions() };
  const table = await (await post("columns", request, "application/json", signal)).json();
  byId("chosen").textContent = `${chosen.file.name}: ${table.n.toLocaleString()} rows`;
  showSheets(table.sheets ?? []);
  showColumns(table.columns);
  showWarnings(byId("notes"), table.warnings);
  showSteps("columns-panel", "run-form", "placing-form");
  markIfOutdated(formAsItIs());
  showErrors(table.errors, null, byId("table-errors"));
}

function read() {
  markIfOutdated(formAsItIs());
  attempt("Reading the table", readColumns, byId("table-errors"));
}

function choose(file, origin = null) {
  if (!file) return;
  // The same file again has been corrected on disk, and keeps its settings.
  if (file.name !== chosen.file?.name) {
    clearOptions();
    showSheets([]);
    forgetCorrections();
  }
  chosen = { file, origin, count: chosen.count + 1 };
  read();
}

async function analyse(signal) {
  const request = await newRequest();
  const options = { ...request.options, include: ["report"] };
  const answer = await follow("analyze", { ...request, options }, showProgress, signal);
  showSetAside(answer.columns);
  showResult(request, answer);
  markIfOutdated(formAsItIs());
}

function onSubmit(id, words, step, errors) {
  on(id, "submit", (event) => {
    event.preventDefault();
    attempt(words, step, byId(errors));
  });
}

on("file", "change", ({ target }) => {
  choose(target.files[0]);
  // Otherwise picking the same file again would be no change.
  target.value = "";
});
on("reading", "change", ({ target }) => chosen.file && target.reportValidity() && read());
for (const button of document.querySelectorAll("[data-example]")) {
  const origin = `page/${button.dataset.example}`;
  button.onclick = async () => choose(new File([await (await fetch(origin)).blob()], button.dataset.example), origin);
}
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    event.preventDefault();
    byId("drop").classList.toggle("over", name === "dragover");
    if (name === "drop") choose(event.dataTransfer.files[0]);
  });
}
for (const name of ["input", "change", "corrected"]) document.addEventListener(name, () => markIfOutdated(formAsItIs()));
onSubmit("run-form", "Reading the table", analyse, "run-errors");
onSubmit("placing-form", "Placing the rows", async (signal) => place(await newRequest(), signal), "placing-errors");
for (const { name, title } of await listMethods()) byId("method").add(new Option(title, name));
