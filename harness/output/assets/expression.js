// Reads a filter into a tree. The language is that of constraints (scenarios/expressions.py), and what people type
// besides: `=` for `==`, a space for `and`, and a value without its quotes.
"use strict";

class FilterError extends Error {}

// `labelsOf(name)` gives the texts that a column can have, and `isColumn(name)` whether there is one.
function parseExpression(typed, { labelsOf, isColumn }) {
  const SIGNS = { "≥": ">=", "≤": "<=", "≠": "!=", "−": "-", "×": "*", "·": "*", "=": "==", "&&": "and", "||": "or" };
  const ESCAPES = { n: "\n", t: "\t", r: "\r" };
  const CONSTANTS = new Map(Object.entries({ true: 1, false: 0, True: 1, False: 0, pi: Math.PI }));
  const TOKENS = Object.entries({
    number: /(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:e[-+]?\d+)?/iy,
    text: /'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[“„][^“”]*[“”]|‘[^’]*’/y,
    quoted: /`(?:[^`]|``)+`/y,
    sign: /(?:and|or|not|in|if|else)(?![\p{L}\p{N}_.])|\*\*|\/\/|[<>=!]=|&&|\|\||[-+*/%<>=()[\]{},≥≤≠−×·]/iuy,
    name: /[\p{L}_][\p{L}\p{M}\p{N}_]*(?:\.[\p{L}_][\p{L}\p{M}\p{N}_]*)*/uy,
    unknown: /./suy,
  });
  const BRACKETS = { "(": ")", "[": "]", "{": "}" };
  let at = 0;

  function peek() {
    const start = at + typed.slice(at).search(/\S|$/);
    for (const [kind, pattern] of TOKENS) {
      pattern.lastIndex = start;
      const [text] = pattern.exec(typed) ?? [];
      if (text) return { kind, text, start, end: start + text.length, sign: kind === "sign" && (SIGNS[text] ?? text.toLowerCase()) };
    }
    return { kind: "end", start };
  }

  function take(...signs) {
    const { sign, end } = peek();
    if (!signs.includes(sign)) return null;
    at = end;
    return sign;
  }

  function stumble() {
    const { kind, start, text } = peek();
    if (kind === "end") throw new FilterError("The filter is not complete.");
    const remedy = `'"\``.includes(text) ? "Close the quote."
      : text === "^" ? "Write a power with **."
      : text === "," && /\d,\d/.test(typed) ? "Write numbers with a decimal point, not a comma."
      : /[&|!]/.test(text) ? "Write and, or and not."
      : kind === "name" && /\d/.test(typed[start - 1]) ? "Leave units out, and write a product with *."
      : "Write it like gap_m < 12 and side == 'left', with text to look for in quotes.";
    throw new FilterError(`Cannot read “${typed.slice(start, start + 24)}”. ${remedy}`);
  }

  const expect = (sign) => take(sign) ?? stumble();

  function joined(operand, ...signs) {
    let left = operand();
    for (let sign; (sign = take(...signs)); ) left = { kind: "arithmetic", sign, parts: [left, operand()] };
    return left;
  }

  function choice() {
    const then = either();
    if (!take("if")) return then;
    const test = either();
    expect("else");
    return { kind: "choice", parts: [test, then, choice()] };
  }

  function either() {
    const parts = [both()];
    while (take("or")) parts.push(both());
    return parts.length > 1 ? { kind: "or", parts } : parts[0];
  }

  function startsAnotherTerm() {
    const { kind, sign, start } = peek();
    return start > at && (["name", "quoted", "text", "number"].includes(kind) || sign === "not" || sign === "(");
  }

  function both() {
    const parts = [negation()];
    while (take("and") || startsAnotherTerm()) parts.push(negation());
    return parts.length > 1 ? { kind: "and", parts } : parts[0];
  }

  const negation = () => (take("not") ? { kind: "not", parts: [negation()] } : comparison());

  function comparison() {
    const parts = [sum()], signs = [], before = at;
    const isNegated = Boolean(take("not"));
    if (take("in")) return { kind: "among", isNegated, parts: [parts[0], bareLabel(parts[0]) ?? listOf(parts[0])] };
    at = before;
    for (let sign; (sign = take("<", "<=", ">", ">=", "==", "!=")); signs.push(sign))
      parts.push(bareLabel(parts.at(-1)) ?? sum());
    return signs.length ? { kind: "comparison", signs, parts } : parts[0];
  }

  // The longest of a column's own texts that stands here without quotes, such as `hard rain`.
  function bareLabel(subject) {
    if (subject.kind !== "name") return null;
    const next = peek(), rest = typed.slice(next.start), small = rest.toLowerCase();
    if (next.kind === "text" || next.kind === "quoted") return null;
    const [value] = labelsOf(subject.name)
      .filter((label) => label && Number.isNaN(asNumber(label)) && small.startsWith(label.toLowerCase()))
      .filter((label) => /^(?:$|[\s,)\]}&|])/.test(rest.slice(label.length)))
      .sort((a, b) => b.length - a.length || rest.startsWith(b) - rest.startsWith(a));
    if (!value || (value.length === next.text.length && isColumn(next.text))) return null;
    at = next.start + value.length;
    return { kind: "text", value };
  }

  function items(closing, item) {
    const parts = [];
    let hasComma = false;
    while (!take(closing)) {
      parts.push(item());
      if (take(",")) hasComma = true;
      else if (peek().sign !== closing) stumble();
    }
    return closing === ")" && parts.length === 1 && !hasComma ? parts[0] : { kind: "list", parts };
  }

  function listOf(subject) {
    const opening = take("(", "[", "{");
    return opening ? items(BRACKETS[opening], () => bareLabel(subject) ?? choice()) : sum();
  }

  const sum = () => joined(product, "+", "-");
  const product = () => joined(signed, "*", "/", "//", "%");

  function signed() {
    const sign = take("-", "+");
    if (!sign) {
      const base = atom();
      return take("**") ? { kind: "arithmetic", sign: "**", parts: [base, signed()] } : base;
    }
    const operand = signed(), factor = sign === "-" ? -1 : 1;
    if (operand.kind === "number") return { kind: "number", value: factor * operand.value };
    return { kind: "arithmetic", sign: "*", parts: [operand, { kind: "number", value: factor }] };
  }

  const unescaped = (text) => text.replace(/\\(x\p{AHex}{2}|u\p{AHex}{4}|U000\p{AHex}{5}|[ntr\\'"])/gu, (_, code) =>
    code.length > 1 ? String.fromCodePoint(parseInt(code.slice(1), 16)) : ESCAPES[code] ?? code);

  function atom() {
    const opening = take("(", "[", "{");
    if (opening) return items(BRACKETS[opening], choice);
    const { kind, text, end } = peek();
    if (!["number", "text", "quoted", "name"].includes(kind)) stumble();
    at = end;
    if (kind === "number") return { kind, text, value: Number(text.replaceAll("_", "")) };
    if (kind === "text") return { kind, value: unescaped(text.slice(1, -1)) };
    if (kind === "quoted") return { kind: "name", name: text.slice(1, -1).replaceAll("``", "`"), isQuoted: true };
    if (CONSTANTS.has(text)) return { kind: "number", value: CONSTANTS.get(text) };
    if (typed[at] !== "(" && !(peek().sign === "(" && FUNCTIONS.has(text))) return { kind: "name", name: text };
    take("(");
    const given = items(")", choice);
    return { kind: "call", name: text, parts: given.kind === "list" ? given.parts : [given] };
  }

  const tree = choice();
  return peek().kind === "end" ? tree : stumble();
}

// Arithmetic as NumPy does it, where JavaScript's own differs.
const power = (a, b) => (a === 1 || (a === -1 && Math.abs(b) === Infinity) ? 1 : a ** b);
const wrapsAround = (a, b) => a % b !== 0 && a % b < 0 !== b < 0;
const ARITHMETIC = {
  "+": (a, b) => a + b, "-": (a, b) => a - b, "*": (a, b) => a * b, "/": (a, b) => a / b, "**": power,
  "//": (a, b) => (b === 0 ? a / b : Math.round((a - (a % b)) / b) - wrapsAround(a, b)),
  "%": (a, b) => (a % b) + (wrapsAround(a, b) ? b : 0),
};

// By name: the function, and the least and the most arguments that it takes.
const FUNCTIONS = new Map([
  ..."abs sign floor ceil trunc sqrt exp log log10 sin cos tan asin acos atan".split(" ").map((name) => [name, [Math[name], 1, 1]]),
  ["round", [(x) => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x)), 1, 1]],
  ["radians", [(x) => x * (Math.PI / 180), 1, 1]],
  ["degrees", [(x) => x * (180 / Math.PI), 1, 1]],
  ["atan2", [Math.atan2, 2, 2]], ["hypot", [Math.hypot, 2, 2]], ["pow", [power, 2, 2]], ["fmod", [(a, b) => a % b, 2, 2]],
  ["min", [Math.min, 2, Infinity]], ["max", [Math.max, 2, Infinity]],
]);
