// The service's errors and warnings, in the page's own terms, each with the controls that settle it.

import { rowOf, setRole, setType } from "./columns.js";
import { button, element } from "./dom.js";
import { controlOf, setOption } from "./options.js";

const OPTION = /`([a-z_]+)`/g;
const SENTENCE_END = /(?<=\.) (?=[A-Z`])/;
// Pydantic's wording, which starts with the option's path.
const VALIDATION = /^`[\w.[\]]+`: /;
const ADVICE = /\b[Ss]et `|\b[Dd]eclare\b|\b[Nn]ame (it|them|some) in `/;

const setting = (text, option, value) => [text, () => setOption(option, value)];

function skipping(row) {
  const skipped = controlOf("skip_rows").value.trim();
  return setting("Leave that row out", "skip_rows", skipped ? `${skipped}, ${row}` : row);
}

// By the error's code: the buttons for one fault, as [text, action] pairs.
const REMEDIES = {
  not_a_number: ({ row, column }) => [
    setting("Treat stray words as empty", "stray_cells", "missing"),
    setting("Keep the number in each", "stray_cells", "number"),
    skipping(row),
    ["Read the column as categories", () => setType(column, "nominal")],
  ],
  ambiguous_header: () => [setting("It has the column names", "header", "true"), setting("It is data", "header", "false")],
  ambiguous_number: () => [setting("Decimals follow a point", "decimal", "."), setting("Decimals follow a comma", "decimal", ",")],
  ambiguous_layout: () => [setting("Each is a row", "orient", "index"), setting("Each is a column", "orient", "columns")],
  ambiguous_date: ({ column }) => [["Do not cluster on it", () => setRole(column, "describe")]],
  totals_row: ({ row }) => [skipping(row), setting("It is an ordinary row", "totals_row", "false")],
  missing_value: () => [setting("Leave such rows out", "missing", "drop"), setting("Fill such cells in", "missing", "mean")],
  distances_as_data: () => [setting("Use it as distances", "distances", "square")],
};

const labelOf = (option) => controlOf(option)?.labels[0].textContent;

// Options go by their controls' labels. A sentence about any other is left out, and so is advice that a button gives.
export function inPlainWords(message, hasButtons = false) {
  const isUseful = (sentence) =>
    !(hasButtons && ADVICE.test(sentence)) && [...sentence.matchAll(OPTION)].every(([, option]) => labelOf(option));
  const sentences = message.split(SENTENCE_END).filter(isUseful);
  return sentences.join(" ").replace(OPTION, (_, option) => `“${labelOf(option)}”`);
}

function wordsFor({ message, option }, hasButtons) {
  if (VALIDATION.test(message)) return `${labelOf(option) ? `“${labelOf(option)}”` : "A setting"} cannot take this value.`;
  // If nothing is left, the first sentence still says what is wrong.
  return inPlainWords(message, hasButtons) || message.split(SENTENCE_END)[0].replace(OPTION, (_, own) => own.replace("_", " "));
}

function noteFor(fault, code) {
  const remedies = REMEDIES[code]?.(fault) ?? [];
  const buttons = remedies.map(([text, act]) => button(text, act));
  const words = element("p", {}, wordsFor(fault, buttons.length > 0));
  return element("div", { className: "error", role: "alert" }, words, element("div", { className: "row" }, ...buttons));
}

export function clearErrors() {
  for (const note of document.querySelectorAll(".error")) note.remove();
}

// Each fault goes beside the column or the control that it names, and the first of each column is enough.
export function showErrors(faults, code, elsewhere) {
  const places = new Map();
  for (const fault of faults) {
    const named = [...fault.message.matchAll(OPTION)].map(([, option]) => option);
    const control = [fault.option, ...named].map(controlOf).find((own) => own?.checkVisibility() || own?.closest("details"));
    const place = rowOf(fault.column) ?? control?.parentElement ?? elsewhere;
    if (!places.has(place)) places.set(place, noteFor(fault, fault.code ?? code));
  }
  for (const [place, note] of places) {
    place.append(note);
    place.closest("details")?.setAttribute("open", "");
  }
  [...places.values()][0]?.scrollIntoView({ block: "center" });
}

export function showWarnings(list, warnings) {
  const notes = warnings.map(({ message }) => inPlainWords(message)).filter(Boolean);
  list.replaceChildren(...notes.map((note) => element("li", {}, note)));
}
