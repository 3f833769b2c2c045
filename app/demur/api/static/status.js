// Poll the service each second, and show the model that the URL fragment names.

import { createCharts, HISTORY_MS } from "./charts.js";
import { fetchJson, getApiKey, setApiKey } from "./client.js";
import { createElement, getElement, setText } from "./dom.js";
import { formatNumber, formatPercent, formatTime } from "./format.js";
import { showPredictionForm } from "./prediction_form.js";

// An outage is shown after at most the sum of these two.
const POLL_INTERVAL_MS = 1000;
const IDLE_TIMEOUT_MS = 3000;
const STATE_DESCRIPTIONS = {
  warming_up: "Too few rows have arrived to judge.",
  ok: "Traffic is like the data that the model knows.",
  warning: "Some columns have moved, with no clear rise in OOD rows or uncertainty.",
  drifting: "Traffic has left what the model knows.",
};

/** By model name and version: the drift reports of the last HISTORY_MS, as [{time, report}]. */
let histories = new Map();
/** By model name and version: the last response of `GET /models/NAME`. */
const descriptions = new Map();
/** The result of the last successful poll: {time, listing, reports}. */
let snapshot;
/** The error of the last poll, if it failed. */
let pollError;
let keyProblem;
let formSignature;
let endPollDelay;

const getModelPath = (name) => `models/${encodeURIComponent(name)}`;
const getVersionKey = ({ model, version }) => `${model}/${version}`;
const selectReport = (reports) => reports.find(({ model }) => `#${model}` === location.hash) ?? reports[0];
const formatState = (state) => state.replace("_", " ");

/** Return the state that replaces every drift state while polls fail. */
const getFailureState = () => pollError && (pollError.status ? "stale" : "unreachable");

async function fetchSnapshot() {
  const controller = new AbortController();
  const timeoutError = new Error(`The service did not respond within ${IDLE_TIMEOUT_MS / 1000} s.`);
  let timer;
  // Each response restarts the timeout, so that many models on a slow link are not an outage.
  const restartTimeout = () => {
    clearTimeout(timer);
    timer = setTimeout(() => controller.abort(timeoutError), IDLE_TIMEOUT_MS);
  };
  const fetchResource = (path) => fetchJson(path, { signal: controller.signal }).finally(restartTimeout);
  restartTimeout();
  try {
    const listing = await fetchResource("models");
    const reports = await Promise.all(listing.models.map(({ name }) => fetchResource(`${getModelPath(name)}/drift`)));
    const selected = selectReport(reports);
    if (selected) {
      const description = await fetchResource(`${getModelPath(selected.model)}?version=${selected.version}`);
      descriptions.set(getVersionKey(selected), description);
    }
    return { time: Date.now(), listing, reports };
  } finally {
    clearTimeout(timer);
    controller.abort();
  }
}

function recordHistory({ time, reports }) {
  const entries = reports.map((report) => {
    const key = getVersionKey(report);
    const history = (histories.get(key) ?? []).filter((sample) => sample.time > time - HISTORY_MS && sample.time < time);
    return [key, report.recent_uncertainty?.epistemic ? [...history, { time, report }] : []];
  });
  histories = new Map(entries);
}

function showLinks(reports, selected) {
  const nav = getElement("models");
  // Unchanged links are not replaced, so that one keeps its focus.
  if (reports.map(({ model }) => model).join() !== [...nav.children].map((link) => link.textContent).join()) {
    nav.replaceChildren(...reports.map(({ model }) => createElement("a", { href: `#${model}` }, model)));
  }
  reports.forEach((report, index) => {
    const link = nav.children[index];
    link.dataset.state = getFailureState() ?? report.state;
    link.title = formatState(link.dataset.state);
    link.ariaCurrent = report === selected ? "page" : null;
  });
}

function formatQuality({ targets, quality }) {
  const figures = targets.filter((target) => Object.hasOwn(quality.targets, target)).map((target) => {
    const { accuracy, rmse } = quality.targets[target];
    const figure = accuracy === undefined ? `RMSE ${formatNumber(rmse)}` : `accuracy ${formatPercent(accuracy)}`;
    return targets.length > 1 ? `${figure} for ${target}` : figure;
  });
  return figures.length ? `Held-out ${figures.join(", ")}. ` : "";
}

function showModel(model, report) {
  const state = getFailureState() ?? report.state;
  setText("name", model.name);
  setText("state", formatState(state));
  getElement("state").dataset.state = state;
  getElement("stale").hidden = !pollError;
  getElement("figures").classList.toggle("stale", Boolean(pollError));
  setText("stale", `These figures are stale. They are from ${formatTime(snapshot.time)}, when the state was ${formatState(report.state)}.`);
  setText(
    "about",
    `Version ${model.version}: ${model.task} of ${model.targets.join(", ")}, on ${model.device}. ` +
      `${formatQuality(model)}${formatNumber(report.rows)} ${report.rows === 1 ? "row" : "rows"} answered.`,
  );
  const since = report.since ? ` Since ${new Date(report.since).toLocaleDateString()} ${formatTime(report.since)}.` : "";
  const runs = report.in_runs ? " Rows come in runs, so only large shifts count." : "";
  setText("meaning", STATE_DESCRIPTIONS[report.state] + since + runs);
  getElement("shifts").replaceChildren(
    ...report.causes.map(({ message }) => createElement("li", {}, message)),
    ...report.features.map(({ feature, message }) => createElement("li", {}, createElement("b", {}, feature), `: ${message}`)),
  );
  getElement("charts").replaceChildren(...createCharts(model, report, histories.get(getVersionKey(report)), snapshot.time));
  const signature = JSON.stringify([model.name, model.version, model.schema]);
  if (signature !== formSignature) showPredictionForm(model);
  formSignature = signature;
}

function listProblems(selected, model) {
  const problems = [];
  if (pollError?.status === 401) problems.push(keyProblem);
  else if (pollError) problems.push(pollError.status ? pollError.message : `Unreachable. ${pollError.message}`);
  if (snapshot) {
    const { refused, policy_error: policyError } = snapshot.listing;
    if (!selected) problems.push("No model is in service.");
    else if (location.hash && location.hash !== `#${selected.model}`) {
      problems.push(`No model named ${location.hash.slice(1)} is in service. This is ${selected.model}.`);
    }
    const refusals = refused.map(({ name, version, reason }) => `Refused ${name} version ${version}: ${reason}`);
    problems.push(policyError, ...refusals, ...Object.values(model?.held ?? {}));
  }
  return problems.filter(Boolean);
}

function renderPage() {
  const reports = snapshot?.reports ?? [];
  const selected = selectReport(reports);
  const model = selected && descriptions.get(getVersionKey(selected));
  const problems = listProblems(selected, model);
  setText("problems", problems.join("\n"));
  getElement("problems").hidden = !problems.length;
  getElement("key").hidden = pollError?.status !== 401;
  getElement("model").hidden = !model;
  const state = getFailureState() ?? selected?.state;
  document.title = selected ? `${selected.model}: ${formatState(state)} · demur` : "demur";
  showLinks(reports, selected);
  if (model) showModel(model, selected);
}

/** Polls never overlap, so a late response cannot overwrite a newer one. */
async function pollService() {
  while (true) {
    const [key, hash] = [getApiKey(), location.hash];
    try {
      snapshot = await fetchSnapshot();
      recordHistory(snapshot);
      pollError = keyProblem = undefined;
    } catch (error) {
      if (error.status === 401 && key !== getApiKey()) continue;
      if (error.status === 401 && key) keyProblem ??= "That key is wrong.";
      pollError = error;
    }
    try {
      renderPage();
    } catch (error) {
      // Keep polling: otherwise the last state would stay on screen as if it were current.
      reportError(error);
    }
    if (key !== getApiKey() || hash !== location.hash) continue;
    await new Promise((resolve) => {
      endPollDelay = resolve;
      setTimeout(resolve, POLL_INTERVAL_MS);
    });
  }
}

getElement("key").onsubmit = (event) => {
  event.preventDefault();
  keyProblem = undefined;
  try {
    setApiKey(event.target.key.value);
    endPollDelay?.();
  } catch (error) {
    keyProblem = error.message;
  }
  renderPage();
};
addEventListener("hashchange", () => {
  renderPage();
  endPollDelay?.();
});
// Browsers throttle the timers of a background tab.
document.addEventListener("visibilitychange", () => endPollDelay?.());
pollService();
