// Fetches each page with the token, and puts it in place. The address always holds the whole state.

const RETRY_MILLISECONDS = 1000;
let latest = null;
let shownAddress = "";

const main = () => document.getElementById("main");
const address = () => location.pathname + location.search;
const parse = (html) => new DOMParser().parseFromString(html, "text/html");

function request(url, signal) {
  return fetch(url, { signal, headers: { Authorization: `Bearer ${localStorage.token ?? ""}` } });
}

function takeToken() {
  const token = location.hash.match(/^#token=([\w-]+)$/)?.[1];
  if (token) {
    localStorage.token = token;
    history.replaceState(null, "", address());
  }
  return token;
}

export function toast(text) {
  const box = document.getElementById("toast");
  box.textContent = text;
  clearTimeout(box.timer);
  box.timer = setTimeout(() => (box.textContent = ""), 1500 + 50 * text.length);
}

function showState(id) {
  main().replaceChildren(document.getElementById(id).content.cloneNode(true));
}

export function stop() {
  latest?.abort();
  document.body.removeAttribute("aria-busy");
}

// `stay` keeps the scroll and the focus, for a control that changes the page it is on.
export async function visit(url, { push = true, stay = false, scroll = 0 } = {}) {
  // Enter in a field both changes it and submits its form.
  if (stay && document.body.hasAttribute("aria-busy") && latest.url === String(url)) return;
  stop();
  const mine = (latest = Object.assign(new AbortController(), { url: String(url) }));
  document.body.setAttribute("aria-busy", "true");
  let response, html;
  try {
    response = await request(url, mine.signal);
    html = await response.text();
  } catch {
    if (mine.signal.aborted) return;
    document.body.removeAttribute("aria-busy");
    return toast("The explorer does not answer. Is actdb serve still running?");
  }
  if (push && response.url !== location.href) {
    history.replaceState({ scroll: scrollY }, "");
    history.pushState(null, "", response.url);
  } else {
    history.replaceState(history.state, "", response.url);
  }
  shownAddress = address();
  if (response.status === 403) showState("locked");
  else if (!response.headers.get("Content-Type")?.startsWith("text/html")) toast(html.slice(0, 200));
  else show(parse(html), stay, scroll);
  document.body.removeAttribute("aria-busy");
  if (main().hasAttribute("data-retry")) {
    setTimeout(() => mine.signal.aborted || visit(location.href, { push: false }), RETRY_MILLISECONDS);
  }
}

function show(page, stay, scroll) {
  const focused = document.activeElement;
  const next = page.getElementById("main");
  const keptScroll = stay ? scrollY : scroll;
  document.title = page.title;
  document.getElementById("sections").replaceWith(page.getElementById("sections"));
  main().replaceWith(next);
  const twin = stay && focused.id ? document.getElementById(focused.id) : null;
  if (twin && typeof focused.selectionStart === "number") {
    twin.value = focused.value;  // What was typed while the page loaded is not lost.
    twin.setSelectionRange(focused.selectionStart, focused.selectionEnd);
  }
  (twin ?? next).focus({ preventScroll: true });
  scrollTo(0, keptScroll);
}

export async function download(link) {
  toast("Preparing the file…");
  const response = await request(link.href).catch(() => null);
  if (!response?.ok) {
    const text = await response?.text();
    return toast(parse(text ?? "").getElementById("message")?.textContent ?? text ?? "The explorer does not answer.");
  }
  const saver = Object.assign(document.createElement("a"), { download: link.download });
  saver.href = URL.createObjectURL(await response.blob());
  saver.click();
  setTimeout(() => URL.revokeObjectURL(saver.href), 60_000);
  toast(`Downloading ${link.download}`);
}

export function start() {
  history.scrollRestoration = "manual";
  const again = () => visit(address(), { push: false, scroll: history.state?.scroll });
  addEventListener("popstate", () => (takeToken() || address() !== shownAddress) && again());
  addEventListener("pageshow", (event) => event.persisted && again());
  addEventListener("storage", (event) => event.key === "token" && document.getElementById("is-locked") && again());

  // A link from another site may not start work, nor replace the token, until the user agrees.
  if (main().dataset.frame === "ask") {
    shownAddress = address();
    document.getElementById("ask").hidden = false;
    document.getElementById("open-anyway").onclick = () => (takeToken(), again());
  } else if (takeToken() || localStorage.token) again();
  else showState("locked");
}
