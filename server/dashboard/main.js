// Signs in, and keeps the page that the address names up to date.

import { ApiError, call, forgetToken, hasToken, keepToken } from "./api.js";
import { appPage } from "./app.js";
import { html, update } from "./dom.js";
import { overview } from "./overview.js";
import { appPath, card, link, requestPath } from "./parts.js";
import { actions, requestPage } from "./request.js";

/** @import { Status } from "./types.js" */

const PERIOD_MS = 1000;

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
const field = (id) => /** @type {HTMLInputElement} */ (element(id));

/** Counts refreshes, so that one which a later one has overtaken shows nothing. */
let turn = 0;
let timer = 0;
/** The path of the page that is shown. */
let shownPath = "";
let isActing = false;
/** The page then changes only when the user asks for something. */
let isFrozen = false;

/** The address after "#" is `/`, `/apps/NAME` or `/requests/ID`, and perhaps a query. */
function route() {
  const [path, query] = (location.hash.slice(1) || "/").split("?");
  const [, kind, encoded = ""] = path.split("/");
  let name = encoded;
  try {
    name = decodeURIComponent(encoded);
  } catch {
    // A name that was typed with a bare "%" stands for itself.
  }
  return { path, kind, name, query: new URLSearchParams(query) };
}

/** @param {Status} status @param {ReturnType<typeof route>} route */
async function pageOf(status, { kind, name, query }) {
  try {
    if (kind === "apps" && name) return await appPage(name, query);
    if (kind === "requests" && name) return await requestPage(name);
    return await overview(status, query);
  } catch (error) {
    if (!(error instanceof ApiError) || ![400, 404].includes(error.status)) throw error;
    const back = html("p", { class: "foot" }, link("#/", "To the overview"));
    return [card("missing", ["Not found"], html("p", { class: "empty" }, error.message), back)];
  }
}

/** Leaves equal words alone, or a screen reader would say them again. @param {string} id @param {string} text */
function say(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
}

/** @param {string} problem */
function askForToken(problem) {
  ++turn;
  forgetToken();
  shownPath = "";
  for (const id of ["page", "apps"]) element(id).replaceChildren();
  element("shell").hidden = true;
  element("sign-in").hidden = false;
  say("token-error", problem);
  field("token").focus();
}

/** @param {string} trouble Empty if all is well. */
function showShell(trouble) {
  element("sign-in").hidden = true;
  element("shell").hidden = false;
  say("trouble", trouble);
  element("page").classList.toggle("stale", trouble !== "");
}

/** @param {Status} status @param {ReturnType<typeof route>} route @param {Element[]} content */
function show(status, { path, name }, content) {
  const places = [["#/", "Overview"], ...status.apps.map((app) => [appPath(app.name), app.name])];
  update(
    element("apps"),
    places.map(([href, text]) =>
      html("a", { href, "data-key": href, "aria-current": href === `#${path}` && "page" }, text),
    ),
  );
  showShell("");
  if (path === shownPath) return update(element("page"), content);
  shownPath = path;
  document.title = name ? `${name} · Sakia` : "Sakia";
  say("refusal", "");
  element("page").replaceChildren(...content);
  element("page").focus({ preventScroll: true });
  scrollTo(0, 0);
}

async function refresh() {
  clearTimeout(timer);
  if (!hasToken()) return;
  const mine = ++turn;
  try {
    const place = route();
    /** @type {Status} */
    const status = await call("GET", ["status"]);
    const content = await pageOf(status, place);
    if (mine === turn) show(status, place, content);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (mine !== turn) return;
    if (error.status === 401) askForToken("The server does not accept that token.");
    else showShell(`${error.message} This page is out of date, and keeps trying.`);
  } finally {
    if (mine === turn && !document.hidden && !isFrozen) timer = setTimeout(refresh, PERIOD_MS);
  }
}

/** @param {string} action @param {string} id */
async function act(action, id) {
  if (isActing) return;
  isActing = true;
  say("refusal", "");
  try {
    await actions[action](id);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    say("refusal", `Cannot ${action} it: ${error.message}`);
  } finally {
    isActing = false;
  }
  element("page").focus({ preventScroll: true }); // The button is about to go.
  await refresh();
}

/** @param {string} form @param {string} input @param {(value: string) => void} take */
function onSubmit(form, input, take) {
  element(form).addEventListener("submit", (event) => {
    event.preventDefault();
    take(field(input).value.trim());
    field(input).value = "";
  });
}

onSubmit("sign-in", "token", (token) => {
  say("token-error", "");
  keepToken(token);
  refresh();
});
onSubmit("find", "find-id", (id) => (location.hash = requestPath(id)));
element("sign-out").addEventListener("click", () => askForToken(""));
element("freeze").addEventListener("click", () => {
  isFrozen = !isFrozen;
  element("freeze").setAttribute("aria-pressed", String(isFrozen));
  if (isFrozen) {
    ++turn;
    clearTimeout(timer);
  } else {
    refresh();
  }
});
element("page").addEventListener("click", ({ target, detail: clicks }) => {
  const { action, id } = target instanceof HTMLButtonElement ? target.dataset : {};
  // The second click of a double one on Cancel would meet Retry.
  if (action && id && clicks < 2) act(action, id);
});
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", () => isFrozen || refresh());

if (hasToken()) refresh();
else askForToken("");
