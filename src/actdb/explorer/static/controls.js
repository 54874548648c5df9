// What links, forms and keys do. Pages come and go, so every listener is on the document.

import { download, start, stop, toast, visit } from "./visits.js";

const byId = (id) => document.getElementById(id);

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

on("click", "a[href^='/']", (link, event) => {
  const isDownload = link.hasAttribute("download");
  if (!isDownload && (event.metaKey || event.ctrlKey || event.shiftKey || event.altKey)) return;
  event.preventDefault();
  if (isDownload) download(link);
  else visit(link.getAttribute("href"), { stay: link.hasAttribute("data-stay") });
});

// Empty fields and usual choices are left out, so that addresses stay short.
function submit(form) {
  const url = new URL(form.getAttribute("action") ?? location.pathname, location.href);
  for (const field of form.elements) {
    const isOff = ["radio", "checkbox"].includes(field.type) && !field.checked;
    if (field.name && field.value && !isOff && !field.hasAttribute("data-usual")) url.searchParams.set(field.name, field.value);
  }
  url.search = url.search.replaceAll("%3A", ":").replaceAll("%2C", ",");
  visit(url, { stay: form.hasAttribute("data-live") || form.id === "editor" });
}

on("submit", "form", (form, event) => {
  event.preventDefault();
  submit(form);
  if (form.role === "search") form.reset();
});

on("change", "input, select", (field) => {
  if (field.hasAttribute("data-goes")) visit(field.value, { stay: true });
  else if (field.form?.hasAttribute("data-live") && !field.hasAttribute("data-adds")) submit(field.form);
});

on("input", "[data-sets]", (slider) => (byId(slider.dataset.sets).value = slider.value));

// A category joins its list when it is picked from the suggestions, or on Enter.
function addCategory(box) {
  const list = box.form.elements[box.dataset.adds];
  const typed = box.value.trim();
  const isOneName = [...box.list.options].some((option) => option.value === typed);
  const names = [...new Set([...JSON.parse(list.dataset.names), ...(isOneName ? [typed] : typed.split(","))])]
    .map((name) => name.trim()).filter(Boolean);
  list.value = names.some((name) => /,|^\[/.test(name)) ? JSON.stringify(names) : names.join(",");
  box.value = "";
  submit(box.form);
}

on("input", "[data-adds]", (box, event) => {
  if (!event.inputType || event.inputType === "insertReplacementText") {
    if ([...box.list.options].some((option) => option.value === box.value)) addCategory(box);
  }
});

on("keydown", "[data-adds]", (box, event) => {
  if (event.key === "Enter" && box.value.trim()) {
    event.preventDefault();
    addCategory(box);
  }
});

on("click", "[data-copy]", async (button) => {
  await navigator.clipboard.writeText(button.parentElement.querySelector("code").textContent);
  toast("Copied. Paste it into duckdb -readonly.");
});

on("click", "[data-insert]", (button) => {
  const editor = byId("sql");
  editor.select();
  editor.focus();
  document.execCommand("insertText", false, button.dataset.insert);  // Unlike setting the value, this can be undone.
});

on("input", "#narrow", (box) => {
  const wanted = box.value.trim().toLowerCase();
  for (const entry of document.querySelectorAll("#reference details")) {
    entry.hidden = !entry.textContent.toLowerCase().includes(wanted);
  }
});

on("keydown", "#sql", (editor, event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) editor.form.requestSubmit();
});

// Pointing at an entry of a list lights up its mark on the photograph.
for (const [type, isOn] of [["mouseover", true], ["focusin", true], ["mouseout", false], ["focusout", false]]) {
  on(type, "[data-mark]", (entry) => {
    for (const mark of document.querySelectorAll(`.photograph [data-is~="${entry.dataset.mark}"]`)) mark.classList.toggle("lit", isOn);
  });
}

on("click", "#stop", stop);
on("click", "[data-back]", () => history.back());

on("click", "#theme", () => {
  const isDark = (localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light")) === "dark";
  localStorage.theme = document.documentElement.style.colorScheme = isDark ? "light" : "dark";
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
  if (event.key === "/") {
    event.preventDefault();
    (byId("find") ?? byId("quick-find")).focus();
  }
  const step = { "[": "prev", "]": "next" }[event.key];
  if (step) document.querySelector(`main a[rel=${step}]`)?.click();
});

start();
