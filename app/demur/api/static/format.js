// Number and time formatting.

const MIN_DIGITS = 4;
const MAX_DIGITS = 17;

const getExponent = (value) => Math.floor(Math.log10(Math.abs(value)));

/**
 * Format `value` with its whole integer part and at least MIN_DIGITS significant digits. With an
 * `interval` [low, high], add digits until its width has two, so that its bounds are distinct.
 */
export function formatNumber(value, interval) {
  if (!Number.isFinite(value)) return "n/a";
  if (value === 0) return "0";
  const exponent = getExponent(value);
  // Above MAX_SAFE_INTEGER, a double does not hold all the digits of the integer part.
  const isScientific = exponent < -4 || Math.abs(value) > Number.MAX_SAFE_INTEGER;
  const width = interval ? interval[1] - interval[0] : 0;
  const digits = Math.max(
    MIN_DIGITS,
    isScientific ? 0 : exponent + 1,
    width > 0 ? exponent - getExponent(width) + 2 : 0,
  );
  const notation = isScientific ? "scientific" : "standard";
  return value.toLocaleString("en", { maximumSignificantDigits: Math.min(digits, MAX_DIGITS), notation }).toLowerCase();
}

export const formatInterval = (interval) => interval.map((bound) => formatNumber(bound, interval)).join(" to ");

/** Format `fraction` as a percentage that is 0% or 100% only if it is exactly that. */
export function formatPercent(fraction) {
  if (fraction > 0 && fraction < 0.0001) return "<0.01%";
  if (fraction < 1 && fraction > 0.9999) return ">99.99%";
  const maximumFractionDigits = fraction < 0.01 || fraction > 0.99 ? 2 : 1;
  return fraction.toLocaleString("en", { style: "percent", maximumFractionDigits });
}

export const formatTime = (time) => new Date(time).toLocaleTimeString("en-GB");
