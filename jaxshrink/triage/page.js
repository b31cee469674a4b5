// Each menu but "sort" is named after the data attribute that it filters by.
const form = document.querySelector("form");
const list = document.querySelector("main");
const items = [...list.children];

function update() {
  const { sort, words, ...menus } = Object.fromEntries(new FormData(form));
  for (const item of items) {
    const fits = Object.entries(menus).every(([key, value]) => !value || item.dataset[key] === value);
    item.hidden = !(fits && item.textContent.toLowerCase().includes(words.toLowerCase()));
  }
  // Items without a value come last. "numeric" puts 0.4.9 before 0.4.10.
  const order = (one, other) => {
    const [a, b] = [one.dataset[sort], other.dataset[sort]];
    if (!a || !b) return Number(!a) - Number(!b);
    return a.localeCompare(b, "en", { numeric: true });
  };
  list.append(...(sort ? [...items].sort(order) : items));
  const shown = items.filter(item => !item.hidden).length;
  document.querySelector("output").textContent = `${shown} of ${items.length} items`;
}

function reveal(id) {
  const item = document.getElementById(id);
  if (!item) return;
  if (item.hidden) {
    form.reset();
    update();
  }
  item.open = true;
  item.scrollIntoView({ block: "center" });
}

form.addEventListener("input", update);
form.addEventListener("submit", event => event.preventDefault());
document.addEventListener("click", event => {
  const link = event.target.closest('a[href^="#"]');
  if (!link) return;
  event.preventDefault();
  reveal(link.getAttribute("href").slice(1));
});
update();
reveal(decodeURIComponent(location.hash.slice(1)));
