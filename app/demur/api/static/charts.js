// Time series of recent traffic, each against the same statistic of the calibration rows.

import { createElement } from "./dom.js";
import { formatNumber, formatPercent, formatTime } from "./format.js";

export const HISTORY_MS = 300_000;
const MIN_SPAN_MS = 30_000;
// Samples that are further apart are not joined, so that an outage is a gap in the line.
const MAX_GAP_MS = 3500;
const TICK_STEPS_MS = [10_000, 20_000, 30_000, 60_000, 120_000];
const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [300, 128, 46, 296, 8, 98];
const QUANTILE_NAMES = { "0.9": "90th percentile", "0.5": "Median" };

// A legend has no room for more than nine digits in each of its two columns.
const formatLegendValue = (value) => (value >= 1e9 ? value.toExponential(3).replace("+", "") : formatNumber(value));

function createPercentScale(values) {
  const maximum = [0.02, 0.05, 0.1, 0.2, 0.5].find((limit) => 1.1 * Math.max(...values) <= limit) ?? 1;
  return {
    normalize: (value) => value / maximum,
    ticks: [0, maximum / 2, maximum].map((value) => [value, formatPercent(value)]),
  };
}

/** Variances of OOD rows are orders of magnitude above the rest. Zero is drawn at the bottom. */
function createLogScale(values) {
  const exponents = values.filter((value) => value > 0).map(Math.log10);
  const low = exponents.length ? Math.floor(Math.min(...exponents)) : 0;
  const decadeCount = Math.max(1, Math.ceil(Math.max(...exponents)) - low);
  const step = Math.ceil(decadeCount / 4);
  const stepCount = Math.ceil(decadeCount / step);
  const ticks = Array.from({ length: stepCount + 1 }, (_, index) => {
    const exponent = low + index * step;
    const value = Number(`1e${exponent}`);
    return [value, exponent < -3 || exponent > 4 ? `1e${exponent}` : formatNumber(value)];
  });
  return { normalize: (value) => Math.max(0, (Math.log10(value) - low) / (step * stepCount)), ticks };
}

function createTimeAxis(start, end, getX) {
  const step = TICK_STEPS_MS.find((candidate) => end - start <= 3.5 * candidate);
  const axis = createElement("g", { class: "time-axis" });
  for (let time = Math.ceil(start / step) * step; time <= end; time += step) {
    const x = getX(time);
    axis.append(createElement("line", { class: "grid", x1: x, x2: x, y1: TOP, y2: BOTTOM + 13 }));
    // A label that the right edge would clip is left out.
    if (x < WIDTH - 27) {
      axis.append(createElement("text", { x, y: HEIGHT - 4, "text-anchor": "middle" }, formatTime(time)));
    }
  }
  return axis;
}

function createLegend(series, history, referenceName, formatValue) {
  const createHeader = (name, style) =>
    createElement("th", { scope: "col" }, createElement("span", { class: `swatch ${style}` }), name);
  const rows = series.map(({ name, reference, getValue }, index) =>
    createElement(
      "tr",
      {},
      createElement("th", { scope: "row", class: `series-${index}` }, name),
      createElement("td", {}, history.length ? formatValue(getValue(history.at(-1).report)) : "no rows"),
      createElement("td", {}, formatValue(reference)),
    ),
  );
  const header = createElement("tr", {}, createElement("td"), createHeader("Recent", "solid"), createHeader(referenceName, "dashed"));
  return createElement("table", { class: "legend" }, header, ...rows);
}

/** `history` is [{time, report}] up to `end`, and `series` is [{name, reference, getValue}]. */
function createChart({ title, subtitle, history, end, series, referenceName, createScale, formatValue }) {
  const start = Math.min(history[0]?.time ?? end, end - MIN_SPAN_MS);
  const values = series.flatMap(({ reference, getValue }) => [reference, ...history.map(({ report }) => getValue(report))]);
  const scale = createScale(values.filter(Number.isFinite));
  const getX = (time) => LEFT + ((RIGHT - LEFT) * (time - start)) / (end - start);
  const getY = (value) => BOTTOM - (BOTTOM - TOP) * scale.normalize(value);
  const createRule = (value, style) =>
    createElement("line", { class: style, x1: LEFT, x2: RIGHT, y1: getY(value), y2: getY(value) });
  const isContinuous = (index) => index > 0 && history[index].time - history[index - 1].time <= MAX_GAP_MS;

  const valueAxis = scale.ticks.flatMap(([value, label]) => [
    createRule(value, "grid"),
    createElement("text", { x: LEFT - 5, y: getY(value) + 4, "text-anchor": "end" }, label),
  ]);
  const lines = series.map(({ reference, getValue }, seriesIndex) => {
    const commands = history.map(({ time, report }, index) => {
      const point = `${getX(time).toFixed(1)},${getY(getValue(report)).toFixed(1)}`;
      // The zero-length segment makes an isolated sample visible.
      return isContinuous(index) ? `L${point}` : `M${point}h0`;
    });
    const path = createElement("path", { d: commands.join("") });
    return createElement("g", { class: `series-${seriesIndex}` }, createRule(reference, "reference"), path);
  });
  const stateStrip = history.map(({ time, report }, index) => {
    const x = isContinuous(index) ? getX(history[index - 1].time) : getX(time) - 1;
    return createElement("rect", { x, y: BOTTOM + 4, width: getX(time) - x + 0.5, height: 5, "data-state": report.state });
  });
  return createElement(
    "figure",
    {},
    createElement("figcaption", {}, title, createElement("small", {}, subtitle)),
    createElement(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title}, over time` },
      ...valueAxis,
      createTimeAxis(start, end, getX),
      ...lines,
      ...stateStrip,
    ),
    createLegend(series, history, referenceName, formatValue),
  );
}

/** Return the OOD rate chart, and a chart for each kind of uncertainty of each target. */
export function createCharts(model, report, history, end) {
  const oodChart = createChart({
    title: "Out of distribution",
    subtitle: "Fraction of rows",
    history,
    end,
    series: [{ name: "OOD rate", reference: report.recent.ood_level, getValue: ({ recent }) => recent.ood_rate }],
    referenceName: "OOD level",
    createScale: createPercentScale,
    formatValue: formatPercent,
  });
  const isRegression = model.task === "regression";
  const createUncertaintyChart = (kind, title, targetIndex) =>
    createChart({
      title: model.targets.length > 1 ? `${title} of ${model.targets[targetIndex]}` : title,
      subtitle: isRegression ? "Variance, log scale" : "Log scale",
      history,
      end,
      series: Object.entries(QUANTILE_NAMES).map(([level, name]) => ({
        name,
        reference: model.usual_uncertainty[kind][level][targetIndex],
        getValue: (sample) => sample.recent_uncertainty[kind][level][targetIndex],
      })),
      referenceName: "Calibration",
      createScale: createLogScale,
      formatValue: formatLegendValue,
    });
  const uncertaintyCharts = model.targets.flatMap((_, targetIndex) => [
    createUncertaintyChart("epistemic", "Epistemic uncertainty", targetIndex),
    createUncertaintyChart("aleatoric", "Aleatoric uncertainty", targetIndex),
  ]);
  return [oodChart, ...uncertaintyCharts];
}
