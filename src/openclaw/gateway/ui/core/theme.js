import { State } from "./state.js";

const STORED = "openclaw.theme";
const THEMES = ["system", "light", "dark"];

export const theme = new State(
  THEMES.find((each) => each === localStorage.getItem(STORED)) ?? "system",
);
document.documentElement.dataset.theme = theme.value;

export function nextTheme() {
  theme.set(THEMES[(THEMES.indexOf(theme.value) + 1) % THEMES.length]);
  document.documentElement.dataset.theme = theme.value;
  localStorage.setItem(STORED, theme.value);
}
