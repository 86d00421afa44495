// The list of columns, and the options that a user's corrections amount to.

import { button, byId, element } from "./dom.js";

const LEVEL_CAPTIONS = { ordinal: "From low to high", asymmetric: "First the word for absent, then that for present" };
// Each column's row and how the service read it, by name.
const columns = new Map();
// What the user has changed, by name. It outlasts a new reading of the file.
const corrections = new Map();

const field = (row, name) => row.querySelector(name);

// A feature that the user has not spoken for is left to the service.
const usualRole = (reading) => (reading.role === "feature" ? "" : reading.role);

const isClustered = (role) => ["", "feature"].includes(role);

function current(name) {
  const { reading } = columns.get(name);
  return { type: reading.type, role: usualRole(reading), weight: "", levels: reading.levels ?? [], ...corrections.get(name) };
}

function correct(name, change) {
  corrections.set(name, { ...corrections.get(name), ...change });
  // Only one column can name the rows, or weigh them.
  for (const other of columns.keys()) {
    const isRival = other !== name && ["id", "weight"].includes(change.role) && current(other).role === change.role;
    if (isRival) correct(other, { role: "describe" });
  }
  show(name);
  byId("columns").dispatchEvent(new CustomEvent("corrected", { bubbles: true }));
}

function moveLevel(name, from, to, way) {
  const levels = [...current(name).levels];
  levels.splice(to, 0, ...levels.splice(from, 1));
  correct(name, { levels });
  const moved = field(columns.get(name).row, "ol").children[to];
  (moved.querySelector(`.${way}:enabled`) ?? moved.querySelector(":enabled")).focus();
}

function levelItem(name, level, place, levels) {
  const mover = (sign, way, to) =>
    button(sign, () => moveLevel(name, place, to, way), {
      className: way,
      ariaLabel: `Move ${level} ${way}`,
      disabled: !(to in levels),
    });
  return element("li", {}, mover("↑", "up", place - 1), mover("↓", "down", place + 1), ` ${level}`);
}

function show(name) {
  const { row } = columns.get(name);
  const { type, role, weight, levels } = current(name);
  field(row, ".type").value = type;
  field(row, ".role").value = role;
  field(row, ".weight").value = weight;
  field(row, ".weight").disabled = !isClustered(role);
  const isOrdered = type in LEVEL_CAPTIONS && levels.length > 1;
  field(row, ".levels").hidden = !isOrdered;
  field(row, ".levels span").textContent = LEVEL_CAPTIONS[type];
  field(row, "ol").replaceChildren(...(isOrdered ? levels : []).map((...entry) => levelItem(name, ...entry)));
  for (const note of row.querySelectorAll(".error, .aside")) note.remove();
}

function newRow({ name, first_cells }) {
  const row = byId("column").content.firstElementChild.cloneNode(true);
  row.setAttribute("aria-label", name);
  field(row, "strong").textContent = name;
  field(row, ".about span").textContent = first_cells.map((cell) => cell ?? "(empty)").join(" · ");
  for (const aspect of ["type", "role", "weight"]) {
    field(row, `.${aspect}`).onchange = ({ target }) => correct(name, { [aspect]: target.value });
  }
  return row;
}

// The user's order, for the levels that the column still has, and then any new ones.
function reconcile({ name, levels = [] }) {
  const ordered = corrections.get(name)?.levels?.filter((level) => levels.includes(level));
  if (ordered) corrections.get(name).levels = [...new Set([...ordered, ...levels])];
}

const asAnalysed = (own) => (own.rating_order ? { ...own, type: "ordinal", levels: own.rating_order } : own);

export function showColumns(readings) {
  columns.clear();
  for (const reading of readings.map(asAnalysed)) {
    columns.set(reading.name, { reading, row: newRow(reading) });
    reconcile(reading);
    show(reading.name);
  }
  byId("columns").replaceChildren(...[...columns.values()].map(({ row }) => row));
}

export const forgetCorrections = () => corrections.clear();

export const rowOf = (name) => columns.get(name)?.row;

export const setType = (name, type) => correct(name, { type });

export const setRole = (name, role) => correct(name, { role });

// Marks the columns that an analysis chose not to cluster on.
export function showSetAside(analysed) {
  for (const { name, role } of analysed.filter((own) => columns.has(own.name))) {
    field(rowOf(name), ".aside")?.remove();
    if (role !== "describe" || current(name).role) continue;
    const keep = button("Cluster on it anyway", () => setRole(name, "feature"));
    rowOf(name).append(element("p", { className: "aside" }, "It was set aside, and only describes the clusters. ", keep));
  }
}

export function columnOptions() {
  const options = {};
  const specs = [...columns].map(([name, { reading }]) => {
    const { type, role, weight, levels } = current(name);
    const spec = { name };
    if (weight && isClustered(role)) spec.weight = Number(weight);
    if (role === "id" && reading.role !== "id") options.id_column = name;
    else if (role === "weight") options.weight_column = name;
    else if (role !== usualRole(reading)) spec.role = role || "feature";
    const correction = corrections.get(name) ?? {};
    // The service orders ratings by itself only in a column of which nothing is said.
    const needsLevels = type in LEVEL_CAPTIONS && (correction.levels || (reading.rating_order && (spec.role || spec.weight)));
    if (correction.type || needsLevels) spec.type = type;
    if (spec.type in LEVEL_CAPTIONS && levels.length) spec.levels = levels;
    return Object.keys(spec).length > 1 ? spec : name;
  });
  // Every column is named, since a file with no header needs that.
  if (specs.some((spec) => spec.name)) options.columns = specs;
  return options;
}
