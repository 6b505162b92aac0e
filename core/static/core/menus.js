// Menus close as people expect them to, and the top bar's one switches the theme.
const openMenus = () => document.querySelectorAll("details.menu[open]");

document.addEventListener("click", ({ target }) => {
  for (const menu of openMenus()) {
    if (!menu.contains(target) || target.closest(".menu-items :is(a, button)")) menu.open = false;
  }
  if (target.closest("[data-switch-theme]")) {
    const root = document.documentElement;
    const systemIsDark = matchMedia("(prefers-color-scheme: dark)").matches;
    const isDark = root.matches(".dark") || (systemIsDark && !root.matches(".light"));
    root.classList.remove("auto");
    root.classList.toggle("light", isDark);
    root.classList.toggle("dark", !isDark);
    localStorage.setItem("adminTheme", JSON.stringify(isDark ? "light" : "dark"));
  }
});

document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  for (const menu of openMenus()) {
    menu.open = false;
    menu.querySelector("summary").focus();
  }
});
