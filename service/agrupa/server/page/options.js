// The controls that stand for the API's options. Each has `data-option`, and a label.

const controlsIn = (container) => [...container.querySelectorAll("[data-option]")];

export const controlOf = (option) => controlsIn(document).find(({ dataset }) => dataset.option === option);

function valueOf({ dataset, value, type }) {
  if (dataset.list === "numbers") return value.split(/[\s,;]+/).filter(Boolean).map(Number);
  if (dataset.list === "words") return value.split(/\s*;\s*|,\s+/).filter(Boolean);
  if (type === "number") return Number(value);
  return "json" in dataset ? JSON.parse(value) : value;
}

export function optionsIn(container) {
  const filled = controlsIn(container).filter(({ value }) => value.trim());
  return Object.fromEntries(filled.map((control) => [control.dataset.option, valueOf(control)]));
}

export function clearOptions() {
  for (const control of controlsIn(document)) control.value = "";
}

// As if the user had chosen it.
export function setOption(option, value) {
  const control = controlOf(option);
  control.value = value;
  control.closest("details")?.setAttribute("open", "");
  control.dispatchEvent(new Event("change", { bubbles: true }));
}

export function showSheets(names) {
  const list = controlOf("sheet");
  const { value } = list;
  list.replaceChildren(list.options[0], ...names.map((name) => new Option(name, name)));
  list.value = names.includes(value) ? value : "";
  list.parentElement.hidden = names.length < 2;
}
