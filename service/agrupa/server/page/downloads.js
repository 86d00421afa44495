// The files that a result on screen gives. None of them runs the analysis again.

import { post } from "./api.js";
import { save } from "./dom.js";

const hasDecimalComma = (0.5).toLocaleString().includes(",");
// As in the service's own CSV: a spreadsheet would run such a cell, and an apostrophe keeps it text.
const FORMULA = /^(\s*[=+\-@＝＋－＠]|[\t\r])/;

function cell(value) {
  if (typeof value !== "string") return String(value ?? "").replace(".", hasDecimalComma ? "," : ".");
  return `"${(FORMULA.test(value) ? "'" : "") + value.replaceAll('"', '""')}"`;
}

export const numbersOf = ({ clusters, sizes }) => clusters ?? sizes.map((_, place) => place);

export function saveLabels(answer, names) {
  const nameOf = new Map(numbersOf(answer).map((number, place) => [number, names?.[place]]));
  const columns = { id: answer.ids ?? answer.labels.map((_, row) => row), cluster: answer.labels };
  if (names) columns.cluster_name = answer.labels.map((label) => nameOf.get(label));
  if (answer.unusual) columns.unusual = answer.unusual;
  const lists = Object.values(columns);
  const lines = answer.labels.map((_, row) => lists.map((list) => cell(list[row])));
  const text = [Object.keys(columns), ...lines].map((line) => `${line.join(hasDecimalComma ? ";" : ",")}\n`).join("");
  // Excel needs a byte-order mark to see UTF-8.
  save("labels.csv", /^[\0-\x7f]*$/.test(text) ? text : `\ufeff${text}`, "text/csv");
}

// Only the service can read the file. The model gives each row the label that it has on screen.
export async function saveTable({ file, reading }, model, signal) {
  const options = { ...reading, model, include: ["table"], csv_style: hasDecimalComma ? "semicolon" : "comma" };
  const response = await post("assign", { file, options }, "text/csv", signal);
  save(`${file.name.replace(/\.[^.]*$/, "")} with clusters.csv`, await response.blob(), "text/csv");
}
