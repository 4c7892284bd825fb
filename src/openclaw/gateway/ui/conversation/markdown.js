// A message's Markdown. The parser leaves HTML as text, and the sanitiser checks what it made.

import DOMPurify from "dompurify";
import markdownIt from "markdown-it";
import { useLayoutEffect, useRef } from "preact/hooks";
import { html } from "../core/html.js";

const LINKS = /^(https?:\/\/|mailto:)/i;
const BLOCKS = "blockquote h1 h2 h3 h4 h5 h6 hr li ol p pre table tbody td th thead tr ul";
const INLINES = "a br code em s strong";
const SANITISING = {
  ALLOWED_TAGS: `${BLOCKS} ${INLINES}`.split(" "),
  ALLOWED_ATTR: ["align", "href", "start"],
  ADD_URI_SAFE_ATTR: ["align", "start"],
  ALLOWED_URI_REGEXP: LINKS,
  ALLOW_ARIA_ATTR: false,
  ALLOW_DATA_ATTR: false,
  RETURN_DOM_FRAGMENT: true,
};

const parser = markdownIt({ html: false, breaks: true, linkify: true });
const { rules } = parser.renderer;
const { escapeHtml } = parser.utils;
parser.validateLink = (url) => LINKS.test(url);

// Loading an image would tell its server that the message was read, and whatever its address holds.
rules.image = (tokens, index) => {
  const image = tokens[index];
  const name = image.content ? `[image: ${image.content}]` : "[image]";
  return `<a href="${escapeHtml(image.attrGet("src"))}">${escapeHtml(name)}</a>`;
};

// The page's policy allows no style attribute.
rules.th_open = rules.td_open = (tokens, index) => {
  const side = tokens[index].attrGet("style")?.split(":")[1];
  return `<${tokens[index].tag}${side ? ` align="${side}"` : ""}>`;
};

function render(text) {
  const fragment = DOMPurify.sanitize(parser.render(text), SANITISING);
  for (const block of fragment.children) block.dir = block.localName === "pre" ? "ltr" : "auto";
  for (const table of fragment.querySelectorAll("table")) table.tabIndex = 0;
  for (const link of fragment.querySelectorAll("a")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  return fragment;
}

function plain(text) {
  const fragment = new DocumentFragment();
  fragment.append(text);
  return fragment;
}

function marked(fragment, words) {
  if (!words?.length) return fragment;
  const escaped = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const anywhere = `(${escaped.join("|")})`;
  // Whole words come first. Chinese and Japanese have no spaces, so a part of a word may have to do.
  const whole = new RegExp(`(?<![\\p{L}\\p{N}])${anywhere}(?![\\p{L}\\p{N}])`, "iu");
  const pattern = whole.test(fragment.textContent) ? whole : new RegExp(anywhere, "iu");
  const walker = document.createTreeWalker(fragment, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  const mark = (textContent) => Object.assign(document.createElement("mark"), { textContent });
  for (const text of texts) {
    text.replaceWith(...text.data.split(pattern).map((part, n) => (n % 2 ? mark(part) : part)));
  }
  return fragment;
}

function useContent(make, text, words) {
  const element = useRef(null);
  useLayoutEffect(() => element.current.replaceChildren(marked(make(text), words)), [text]);
  return element;
}

/** The `words` of a search are marked. */
export const Markdown = ({ text, words }) =>
  html`<div class="markdown" ref=${useContent(render, text, words)} />`;

/** A person's words are shown as they were typed. */
export const Bubble = ({ text, words }) =>
  html`<div class="bubble" dir="auto" ref=${useContent(plain, text, words)} />`;
