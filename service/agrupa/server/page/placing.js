// Placing the chosen table's rows with a saved model, and showing their drift.

import { Problem, post } from "./api.js";
import { byId, element, on } from "./dom.js";
import { numbersOf, saveLabels, saveTable } from "./downloads.js";
import { showWarnings } from "./messages.js";
import { modelOnScreen } from "./result.js";
import { attempt } from "./work.js";

const VERDICTS = {
  none: "They look like the rows that the model was made from.",
  moderate: "They have drifted somewhat from the rows that the model was made from.",
  large: "They have drifted far from the rows that the model was made from. Check their units and source before you use these labels.",
};

// The request whose rows are on screen, its model and its answer.
let placed = null;

const percent = (share) => share?.toLocaleString(undefined, { style: "percent" }) ?? "–";
const figure = (value) => value.toLocaleString(undefined, { maximumSignificantDigits: 5, useGrouping: "min2" });

async function chosenModel() {
  const [file] = byId("model-file").files;
  if (!file && modelOnScreen()) return modelOnScreen();
  if (!file) throw new Problem({ detail: "Pick a model that you have downloaded, or find clusters first." });
  const saved = await file.text().then(JSON.parse).catch(() => null);
  const model = saved?.model ?? saved;
  if (!model?.table_columns) throw new Problem({ detail: `${file.name} cannot be read as a model. Pick it again, or another.` });
  return model;
}

function shareRow(answer, number, place) {
  const name = [`Cluster ${number}`, answer.names?.[place]].filter(Boolean).join(": ");
  const size = answer.sizes[place];
  const cells = [size.toLocaleString(), percent(size / answer.n), percent(answer.drift?.shares[place].expected)];
  return element("tr", {}, element("th", {}, name), ...cells.map((text) => element("td", {}, text)));
}

function movedColumn({ name, level, expected_mean, observed_mean }) {
  const hasMeans = Number.isFinite(expected_mean) && Number.isFinite(observed_mean);
  const means = hasMeans ? ` Its mean was ${figure(expected_mean)}, and is now ${figure(observed_mean)}.` : "";
  return element("li", {}, element("strong", {}, name), ` has changed ${level === "large" ? "a lot" : "somewhat"}.${means}`);
}

function show({ request, answer }) {
  const { drift } = answer;
  const verdict = drift
    ? `${VERDICTS[drift.level]} ${percent(drift.unusual_share)} of them fit no cluster well.`
    : "This model is too old to tell whether they have drifted.";
  byId("drift").textContent = `The ${answer.n.toLocaleString()} rows of ${request.file.name} were placed. ${verdict}`;
  byId("drift").className = drift?.level === "none" ? "" : "caution";
  byId("drifted").replaceChildren(...(drift?.columns ?? []).map(movedColumn));
  byId("shares").replaceChildren(...numbersOf(answer).map((number, place) => shareRow(answer, number, place)));
  showWarnings(byId("placing-notes"), answer.warnings.filter(({ code }) => !["drift", "no_baseline"].includes(code)));
  byId("placed").hidden = false;
  byId("drift").focus();
}

export function forgetPlaced() {
  byId("placed").hidden = true;
}

export async function place(request, signal) {
  forgetPlaced();
  const model = await chosenModel();
  const options = { ...request.reading, model };
  const response = await post("assign", { ...request, options }, "application/json", signal).catch(aboutTheModel);
  placed = { request, model, answer: await response.json() };
  show(placed);
}

function aboutTheModel(problem) {
  const fault = problem.errors?.find(({ option }) => option === "model");
  if (!fault) throw problem;
  const detail = fault.column ? `The model needs a column '${fault.column}', which this table lacks.` : "That model's file is damaged.";
  throw new Problem({ detail });
}

on("save-placed-labels", "click", () => saveLabels(placed.answer, placed.answer.names));
on("save-placed-table", "click", () =>
  attempt("Preparing your table", (signal) => saveTable(placed.request, placed.model, signal), byId("placing-errors")),
);
