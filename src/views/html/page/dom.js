// Building elements. Text only ever becomes text nodes, so no name can turn into markup.

import { KINDS } from "./data.js";

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flatMap((child) => child || []));
  return element;
}

/**
 * @param {string} label
 * @param {() => void} onclick
 * @param {Partial<HTMLButtonElement>} properties
 */
export function button(label, onclick, properties = {}) {
  const element = h("button", properties, label);
  element.onclick = () => element.ariaDisabled !== "true" && onclick();
  return element;
}

/**
 * Unlike `disabled`, this leaves the button its focus.
 * @param {HTMLButtonElement} element
 * @param {unknown} isEnabled
 */
export function enable(element, isEnabled) {
  element.ariaDisabled = String(!isEnabled);
}

/**
 * Buttons of which one is pressed.
 * @param {string} ariaLabel
 * @param {string[]} labels
 * @param {(index: number) => void} onChoose
 */
export function choice(ariaLabel, labels, onChoose) {
  const buttons = labels.map((label, index) => button(label, () => onChoose(index)));
  return {
    element: h("div", { className: "choice", role: "group", ariaLabel }, ...buttons),
    show(/** @type {number} */ chosen) {
      buttons.forEach((it, index) => (it.ariaPressed = String(index === chosen)));
    },
  };
}

/**
 * Gives `element` a bar behind its text.
 * @template {HTMLElement} T
 * @param {T} element
 * @param {number} part
 * @param {number} whole
 */
export function withBar(element, part, whole) {
  element.classList.add("bar");
  element.style.setProperty("--share", `${whole ? Math.min(100, (100 * part) / whole) : 0}%`);
  return element;
}

/** @param {number} kind */
export function swatch(kind) {
  return h("i", {
    className: `swatch ${KINDS[kind].id}`,
    title: KINDS[kind].label,
    ariaHidden: "true",
  });
}

/**
 * What the colours mean.
 * @param {{id: string, label: string}[]} colours
 */
export function legend(colours) {
  return colours.map(({ id, label }) =>
    h("span", {}, h("i", { className: `swatch ${id}` }), label),
  );
}

/**
 * Runs the action that is named by each key pressed in `target`, unless that is typed text.
 * @param {GlobalEventHandlers} target
 * @param {Record<string, (event: KeyboardEvent) => void>} actions
 */
export function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const input = event.target instanceof HTMLInputElement ? event.target : null;
    const isTyped = input && input !== target && input.type !== "checkbox";
    const isTaken = event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey;
    if (isTyped || isTaken || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

/**
 * Makes the buttons in `list` one stop for Tab, with the up and down arrows between them.
 * @param {HTMLElement} list
 */
export function arrowsMoveFocus(list) {
  const move = (/** @type {number} */ step) => {
    const buttons = [...list.querySelectorAll("button")];
    buttons[buttons.findIndex((it) => it === document.activeElement) + step]?.focus();
  };
  onKeys(list, { ArrowDown: () => move(1), ArrowUp: () => move(-1) });
  return list;
}

/**
 * Clears `canvas` and sizes it for the screen. Drawing is then in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function freshContext(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/**
 * A value from the style sheet, for a canvas.
 * @param {string} name
 */
export function themeValue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * A test of whether its arguments differ from those of its last call.
 * @returns {(...values: unknown[]) => boolean}
 */
export function changeDetector() {
  /** @type {unknown[] | undefined} */
  let last;
  return (...values) => {
    const hasChanged = !last || values.some((value, index) => value !== last?.[index]);
    last = values;
    return hasChanged;
  };
}
