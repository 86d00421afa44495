// One piece of work at a time: its progress, cancelling it, and what becomes of its failure.

import { hasKey, useKey } from "./api.js";
import { byId, on } from "./dom.js";
import { clearErrors, showErrors } from "./messages.js";

// Each phase of an analysis: its words, where on the bar it ends, and the service's stage that begins it.
const PHASES = [
  { words: "Reading the table", end: 0.1 },
  { words: "Looking for groups", end: 0.55 },
  { words: "Testing how real they are", end: 0.8, begunBy: ["references", "silhouette", "stability"] },
  { words: "Drawing the report", end: 1, begunBy: ["plots"] },
];
// A stage may come many times, so each report takes the bar this share of the way to the end of its phase.
const STRIDE = 0.12;

let running = null;
let retry = null;
let phase = 0;

function showStatus(words) {
  byId("status").hidden = !words;
  byId("stage").textContent = words;
  byId("progress").removeAttribute("value");
  phase = 0;
}

export function showProgress({ stage }) {
  const begun = PHASES.findIndex(({ begunBy }) => begunBy?.includes(stage));
  phase = Math.max(phase, begun, stage === "read" ? 0 : 1);
  const bar = byId("progress");
  const start = Math.max(bar.value, PHASES[phase - 1]?.end ?? 0);
  bar.value = start + STRIDE * (PHASES[phase].end - start);
  byId("stage").textContent = PHASES[phase].words;
}

function askForKey(again) {
  retry = again;
  byId("key-form").hidden = false;
  byId("key").focus();
  if (hasKey()) showErrors([{ message: "That key was not accepted." }], null, byId("key-form"));
}

// Runs `step` with a signal, in place of any work that is under way. Errors that name no control go `elsewhere`.
export async function attempt(words, step, elsewhere) {
  running?.abort();
  const own = (running = new AbortController());
  clearErrors();
  showStatus(words);
  try {
    await step(own.signal);
  } catch (error) {
    if (own.signal.aborted) return;
    if (error.status === 401) askForKey(() => attempt(words, step, elsewhere));
    else showErrors(error.errors?.length ? error.errors : [{ message: error.message }], error.code, elsewhere);
  } finally {
    if (running === own) showStatus("");
  }
}

on("cancel", "click", () => running.abort());
on("key-form", "submit", (event) => {
  event.preventDefault();
  useKey(byId("key").value);
  byId("key-form").hidden = true;
  retry();
});
