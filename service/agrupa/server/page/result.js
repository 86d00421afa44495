// The result of an analysis: its report, its clusters' names, and what can be taken away.

import { curlCommand, hasKey } from "./api.js";
import { byId, element, on, save } from "./dom.js";
import { numbersOf, saveLabels, saveTable } from "./downloads.js";
import { attempt } from "./work.js";

// As many as the report describes.
const MOST_NAMED = 30;

// The request on screen, and its answer.
let shown = null;

function names() {
  const inputs = byId("names").querySelectorAll("input");
  const typed = numbersOf(shown.answer).map((_, place) => inputs[place]?.value.trim() || null);
  return typed.some(Boolean) ? typed : null;
}

export const modelOnScreen = () => shown?.answer.model && { ...shown.answer.model, names: names() };

function writeNames(report) {
  const typed = names();
  numbersOf(shown.answer).forEach((number, place) => {
    for (const name of report.querySelectorAll(`[data-name-of="${number}"]`)) name.textContent = typed?.[place] ?? "";
  });
}

function fitReport() {
  const frame = byId("report");
  frame.style.height = `${(frame.contentDocument?.body?.offsetHeight ?? 0) + 24}px`;
}

function nameField({ cluster, size }) {
  const input = element("input", { id: `name-${cluster}`, maxLength: 200 });
  const label = element("label", { htmlFor: input.id }, `Cluster ${cluster} (${size.toLocaleString()} rows)`);
  return element("div", {}, label, input);
}

export function showResult(request, answer) {
  shown = { request, answer };
  byId("names").replaceChildren(...answer.profiles.slice(0, MOST_NAMED).map(nameField));
  byId("naming").hidden = answer.k < 2;
  byId("save-table").hidden = byId("save-model").hidden = !answer.model;
  byId("curl").textContent = curlCommand(request, request.origin);
  byId("key-hint").hidden = !hasKey();
  byId("copied").textContent = "";
  byId("report").srcdoc = answer.report;
  byId("result").hidden = false;
  byId("result-title").focus();
}

// `form` stands for the table and the settings as they are now.
export function markIfOutdated(form) {
  byId("outdated").hidden = !shown || shown.request.form === form;
}

function saveReport() {
  const report = new DOMParser().parseFromString(shown.answer.report, "text/html");
  writeNames(report);
  save("report.html", `<!doctype html>\n${report.documentElement.outerHTML}`, "text/html");
}

async function copyCommand() {
  getSelection().selectAllChildren(byId("curl"));
  // Browsers offer the clipboard only on HTTPS and localhost.
  const copied = await navigator.clipboard?.writeText(byId("curl").textContent).then(() => true, () => false);
  byId("copied").textContent = copied ? "Copied." : "Selected: press Ctrl+C.";
}

on("names", "input", () => {
  writeNames(byId("report").contentDocument);
  fitReport();
});
on("save-labels", "click", () => saveLabels(shown.answer, names()));
on("save-table", "click", () =>
  attempt("Preparing your table", (signal) => saveTable(shown.request, modelOnScreen(), signal), byId("result-errors")),
);
on("save-model", "click", () => save("model.json", JSON.stringify(modelOnScreen()), "application/json"));
on("save-report", "click", saveReport);
on("print", "click", () => byId("report").contentWindow.print());
on("copy", "click", copyCommand);
on("report", "load", fitReport);
addEventListener("resize", fitReport);
