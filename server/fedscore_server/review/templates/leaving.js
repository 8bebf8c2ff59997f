// Has the browser ask before a link, Reload or closing the tab drops what was typed and not yet used.
const form = document.querySelector("form[data-unused]");
if (form) {
  const held = () => String(new URLSearchParams(new FormData(form)));
  const first = held();
  let isSent = false;

  form.addEventListener("submit", () => (isSent = true));
  form.addEventListener("input", () => (isSent = false));
  addEventListener("beforeunload", (event) => {
    if (!isSent && (form.dataset.unused === "True" || held() !== first)) event.preventDefault();
  });
}
