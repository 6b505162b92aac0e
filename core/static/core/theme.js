// Runs before the first paint. The admin console's theme keeps its choice under the same key.
document.documentElement.classList.add(JSON.parse(localStorage.getItem("adminTheme")) ?? "auto");
