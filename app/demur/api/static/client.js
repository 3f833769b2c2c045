// Requests to the service, and the API key that they carry.

const STORAGE_KEY = "demur-key";
// Proxies refuse larger headers with a status other than 401, which would not prompt for a key.
const MAX_KEY_BYTES = 4096;

/** Return one character for each UTF-8 byte of `text`: fetch sends a header value as Latin-1. */
export function encodeHeaderValue(text) {
  return Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join("");
}

function validateApiKey(key) {
  if (!key) throw new Error("The key is blank. Enter it again.");
  if (/[\x00-\x1f\x7f]/.test(key)) {
    throw new Error("The key contains a control character, which a header cannot carry. Enter it again.");
  }
  if (encodeHeaderValue(key).length > MAX_KEY_BYTES) {
    throw new Error(`The key is longer than ${MAX_KEY_BYTES} bytes. Enter it again.`);
  }
  return key;
}

function loadApiKey() {
  try {
    return validateApiKey(sessionStorage.getItem(STORAGE_KEY));
  } catch {
    return null;
  }
}

let apiKey = loadApiKey();

export const getApiKey = () => apiKey;

/** Use `key` in this tab, or no key if it is null. Throw if it cannot be sent in a header. */
export function setApiKey(key) {
  apiKey = key === null ? null : validateApiKey(key.trim());
  try {
    sessionStorage.setItem(STORAGE_KEY, apiKey ?? "");
  } catch {
    // With storage blocked, the key lasts until the page is reloaded.
  }
}

/**
 * Return the JSON response to a GET of `path`, or to a POST of `body`.
 * The error has a `status` only if the service itself responded, rather than a proxy or nothing.
 */
export async function fetchJson(path, { body, signal }) {
  const headers = apiKey ? { "X-API-Key": encodeHeaderValue(apiKey) } : {};
  let response, content;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", body, headers, signal, cache: "no-store" });
    content = await response.json();
  } catch {
    if (signal.aborted) throw signal.reason;
    if (!response) throw new Error("The connection to the service failed.");
  }
  if (response.ok && content) return content;
  const message = content?.detail?.[0]?.msg;
  if (!message) throw new Error(`The response (HTTP ${response.status}) is not from the service.`);
  throw Object.assign(new Error(message), { status: response.status });
}
