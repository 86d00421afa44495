// The list of columns, and the options that a user's corrections amount to.

const list = document.getElementById("columns");
const template = document.getElementById("column");
const field = (row, name) => row.querySelector(name);
// Each row's column, as the service read it.
const readings = new Map();

function showLevels(row) {
  const type = field(row, ".type").value;
  field(row, ".levels").hidden = !["ordinal", "asymmetric"].includes(type);
  field(row, ".levels span").textContent =
    type === "ordinal" ? "Levels from low to high, separated by semicolons" : "The word for absent; the word for present";
}

function keepOneId(row) {
  if (field(row, ".role").value !== "id") return;
  for (const other of readings.keys()) {
    if (other !== row && field(other, ".role").value === "id") field(other, ".role").value = "describe";
  }
}

export function showColumns(columns) {
  readings.clear();
  for (const column of columns) {
    const row = template.content.firstElementChild.cloneNode(true);
    row.setAttribute("aria-label", column.name);
    field(row, "strong").textContent = column.name;
    field(row, ".about span").textContent = column.first_cells.map((cell) => cell ?? "(empty)").join(" · ");
    field(row, ".type").value = column.type;
    field(row, ".role").value = column.role;
    field(row, ".levels input").value = (column.levels ?? []).join("; ");
    row.addEventListener("change", () => {
      showLevels(row);
      keepOneId(row);
    });
    readings.set(row, column);
  }
  list.replaceChildren(...readings.keys());
}

export const rowOf = (name) => [...readings].find(([, column]) => column.name === name)?.[0];

export function columnOptions() {
  const options = {};
  const specs = [];
  const features = [];
  for (const [row, column] of readings) {
    const [type, role] = [field(row, ".type").value, field(row, ".role").value];
    const levels = field(row, ".levels input").value.split(";").map((level) => level.trim()).filter(Boolean);
    const hasLevels = !field(row, ".levels").hidden && levels.length;
    specs.push(type === column.type ? column.name : { name: column.name, type, ...(hasLevels && { levels }) });
    if (role === "feature") features.push(column.name);
    if (role === "id" && column.role !== "id") options.id_column = column.name;
    if (role !== column.role || type !== column.type) options.features = features;
  }
  // Every column is named, since a file with no header needs that.
  if (specs.some((spec) => spec.type)) options.columns = specs;
  return options;
}
