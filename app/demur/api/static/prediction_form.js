// A form built from a model's schema, and the response to it.

import { fetchJson } from "./client.js";
import { createElement, getElement } from "./dom.js";
import { formatInterval, formatNumber, formatPercent, formatTime } from "./format.js";

const PREDICT_TIMEOUT_MS = 30_000;
const MAX_SUGGESTIONS = 200;
let pendingRequest;

function createField(column, model, index) {
  const example = model.input === "table" ? model.example[column.name] : model.example;
  const createLabel = (hint, ...controls) =>
    createElement("label", { class: model.input === "table" ? "" : "wide" }, column.name, ...controls, createElement("small", {}, hint));
  const common = { "data-column": column.name };
  if (column.kind === "image") {
    return createLabel("A PNG or JPEG", createElement("input", { ...common, type: "file", accept: "image/*", required: "" }));
  }
  if (column.kind === "text") return createLabel("", createElement("textarea", { ...common, rows: 4 }, example));
  if (column.kind === "tensor") {
    const textarea = createElement("textarea", { ...common, rows: 4 }, JSON.stringify(example));
    return createLabel(`JSON of the shape ${column.shape.join(" × ")}`, textarea);
  }
  const input = createElement("input", { ...common, value: example ?? "", placeholder: "missing", list: `choices-${index}` });
  const options = (column.categories ?? []).slice(0, MAX_SUGGESTIONS).map((value) => createElement("option", { value }));
  const hint = column.usual ? `usually ${column.usual.join(" to ")}` : (column.format ?? `a ${column.kind}`);
  return createLabel(hint, input, createElement("datalist", { id: `choices-${index}` }, ...options));
}

function buildRequestBody(model, controls) {
  const [first] = controls;
  if (model.input === "image") {
    const form = new FormData();
    form.append("model", model.name);
    form.append("inputs", first.files[0]);
    return form;
  }
  const readRow = {
    table: () => Object.fromEntries(controls.map((control) => [control.dataset.column, control.value.trim() || null])),
    text: () => first.value,
    tensor: () => JSON.parse(first.value),
  }[model.input];
  return JSON.stringify({ model: model.name, inputs: [readRow()] });
}

/** Return a description list of the entries of `descriptions` that have a value. */
function createDescriptionList(descriptions) {
  const items = Object.entries(descriptions).flatMap(([term, description]) =>
    description ? [createElement("dt", {}, term), createElement("dd", {}, description)] : [],
  );
  return createElement("dl", {}, ...items);
}

function describeUncertainty(epistemic, aleatoric) {
  return { "Epistemic (lack of knowledge)": formatNumber(epistemic), "Aleatoric (noise)": formatNumber(aleatoric) };
}

function describeClasses({ probabilities, prediction_set: predictionSet }) {
  if (!probabilities) return {};
  // JavaScript orders integer keys by value, which discards the order of the response.
  const ranked = Object.entries(probabilities).sort(([, first], [, second]) => second - first);
  return {
    Probabilities: ranked.map(([label, probability]) => `${label}: ${formatPercent(probability)}`).join("\n"),
    "Prediction set": predictionSet.join(", ") || "empty",
  };
}

function createTargetSection({ prediction, interval, uncertainty }, target) {
  return createElement(
    "section",
    {},
    createElement("h3", {}, target),
    createDescriptionList({
      Prediction: prediction && formatNumber(prediction[target], interval[target]),
      Interval: interval && formatInterval(interval[target]),
      ...describeUncertainty(uncertainty.epistemic[target], uncertainty.aleatoric[target]),
    }),
  );
}

function formatHeadline({ prediction, probabilities, interval }, targetCount) {
  if (prediction === null) return "No prediction";
  if (probabilities) return String(prediction);
  return targetCount > 1 ? `${targetCount} targets` : formatNumber(prediction, interval);
}

function createAnswer({ model, version, predictions: [row] }) {
  const { prediction, interval, uncertainty, ood, truncated } = row;
  const targets = typeof uncertainty.epistemic === "object" ? Object.keys(uncertainty.epistemic) : [];
  const verdict = !ood.is_ood ? "accepted" : prediction === null ? "rejected" : "flagged";
  const badge = createElement("span", { class: "state", "data-state": ood.is_ood ? "drifting" : "ok" }, verdict);
  const reasons = ood.reasons.map(({ feature, message }) => createElement("li", {}, feature ? `${feature}: ${message}` : message));
  return [
    createElement("h2", {}, formatHeadline(row, targets.length), " ", badge),
    createElement("p", { class: "muted" }, `From ${model} version ${version}, at ${formatTime(Date.now())}.`),
    createElement("ul", {}, ...reasons),
    createDescriptionList({
      ...describeClasses(row),
      ...(!targets.length && {
        Interval: interval && formatInterval(interval),
        ...describeUncertainty(uncertainty.epistemic, uncertainty.aleatoric),
      }),
      "OOD p-value": formatNumber(ood.p_value),
      Truncated: truncated && "only the start of the text was read",
    }),
    ...targets.map((target) => createTargetSection(row, target)),
  ];
}

async function submitRow(model) {
  pendingRequest?.abort();
  const request = (pendingRequest = new AbortController());
  const timeoutError = new Error(`The service did not respond within ${PREDICT_TIMEOUT_MS / 1000} s.`);
  const timer = setTimeout(() => request.abort(timeoutError), PREDICT_TIMEOUT_MS);
  const controls = [...getElement("fields").querySelectorAll("[data-column]")];
  for (const control of controls) control.ariaInvalid = false;
  getElement("answer").replaceChildren(createElement("p", { class: "muted" }, "Waiting for the response…"));
  try {
    const response = await fetchJson("predict", { body: buildRequestBody(model, controls), signal: request.signal });
    if (request !== pendingRequest) return;
    getElement("answer").replaceChildren(...createAnswer(response));
    const { reasons } = response.predictions[0].ood;
    for (const control of controls) {
      control.ariaInvalid = reasons.some(({ feature }) => feature === control.dataset.column);
    }
  } catch (error) {
    if (request !== pendingRequest) return;
    getElement("answer").replaceChildren(createElement("p", { class: "problem" }, error.message));
  } finally {
    clearTimeout(timer);
  }
}

/** Build the form for `model`, and drop the response to any request from the previous form. */
export function showPredictionForm(model) {
  pendingRequest?.abort();
  pendingRequest = undefined;
  const columns = model.schema.filter((column) => column.kind !== "ignored");
  getElement("fields").replaceChildren(...columns.map((column, index) => createField(column, model, index)));
  getElement("answer").replaceChildren();
  getElement("row").onsubmit = (event) => {
    event.preventDefault();
    submitRow(model);
  };
}
