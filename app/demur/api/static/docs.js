// Swagger UI. With API keys set, the examples are in a second schema that requires a key.

import { encodeHeaderValue, fetchJson, getApiKey, setApiKey } from "./client.js";
import { createElement, getElement } from "./dom.js";

const SCHEMA_TIMEOUT_MS = 30_000;
const container = getElement("swagger-ui");
const { publicSchema, authenticatedSchema } = container.dataset;

function showProblem(message) {
  getElement("problem").textContent = message;
  getElement("problem").hidden = !message;
}

const fetchSchema = (path) => fetchJson(path, { signal: AbortSignal.timeout(SCHEMA_TIMEOUT_MS) });

/** Return the schema with examples if the API key is accepted, and otherwise the public one. */
async function loadSchema() {
  if (!getApiKey()) return fetchSchema(publicSchema);
  try {
    return await fetchSchema(authenticatedSchema);
  } catch (error) {
    if (error.status !== 401) throw error;
    setApiKey(null);
    showProblem("That key is wrong.");
    return fetchSchema(publicSchema);
  }
}

function changeApiKey(key) {
  showProblem("");
  try {
    setApiKey(key);
  } catch (error) {
    setApiKey(null);
    showProblem(error.message);
  }
  renderDocs();
}

const authenticationPlugin = {
  statePlugins: {
    auth: {
      wrapActions: {
        authorizeWithPersistOption: () => (schemes) => changeApiKey(schemes.key.value ?? ""),
        logoutWithPersistOption: () => () => changeApiKey(null),
      },
    },
  },
};

function encodeAuthorization(request) {
  request.headers.Authorization &&= encodeHeaderValue(request.headers.Authorization);
  return request;
}

/** Swagger UI fills a form field that has no example with a placeholder, which the API refuses. */
function removeFieldsWithoutExample(spec) {
  const { properties } = spec.paths["/predict"].post.requestBody.content["multipart/form-data"].schema;
  if (!properties.model.examples) return;
  for (const [name, property] of Object.entries(properties)) {
    if (name !== "inputs" && !property.examples) delete properties[name];
  }
}

async function renderDocs() {
  let spec;
  try {
    spec = await loadSchema();
  } catch (error) {
    return showProblem(error.message);
  }
  removeFieldsWithoutExample(spec);
  // A reverse proxy may serve the API under a path prefix.
  const prefix = new URL(".", location.href).pathname.slice(0, -1);
  if (prefix) spec.servers = [{ url: prefix }];
  // A new instance, because an existing one keeps the field values of its previous schema.
  const domNode = createElement("div");
  container.replaceChildren(domNode);
  const swaggerUi = SwaggerUIBundle({
    domNode,
    spec,
    deepLinking: true,
    tryItOutEnabled: true,
    validatorUrl: null,
    plugins: [authenticationPlugin],
    requestInterceptor: encodeAuthorization,
    showMutatedRequest: false,
  });
  if (getApiKey() && spec.security) swaggerUi.preauthorizeApiKey("key", getApiKey());
}

// An operation's name, version and body each have a list of examples, keyed by model name.
// A request is valid only if all of them select the same model.
container.addEventListener("change", ({ target }) => {
  if (!target.matches(".examples-select select")) return;
  const modelName = target.value;
  for (const select of target.closest(".opblock").querySelectorAll(".examples-select select")) {
    const hasModel = [...select.options].some(({ value }) => value === modelName);
    if (select === target || select.value === modelName || !hasModel) continue;
    setTimeout(() => {
      if (select.value === modelName) return;
      select.value = modelName;
      select.dispatchEvent(new Event("change", { bubbles: true }));
    });
  }
});

renderDocs();
