// Lets a cell use `import` and `export`, which V8 allows only in a module.
//
// Each import becomes a call of a function that cells.cjs provides. The result has the same lines as
// the cell, so that a stack points to the right one.
"use strict";

// The name is as long as the keyword, so that the columns stay the same too.
const IMPORT_FUNCTION = "$load$";

// Returns null for code with a syntax error, which V8 then reports in its own words.
function parse(source) {
  try {
    const acorn = require("internal/deps/acorn/acorn/dist/acorn");
    return acorn.parse(source, {
      ecmaVersion: "latest",
      allowAwaitOutsideFunction: true,
      allowImportExportEverywhere: true,
    });
  } catch {
    return null;
  }
}

function translateImport({ source, specifiers, attributes }) {
  const nameOf = (node) => JSON.stringify(node.name ?? node.value);
  const pairs = (attributes ?? []).map(({ key, value }) => `${nameOf(key)}: ${value.raw}`);
  const options = pairs.length > 0 ? `, { with: { ${pairs} } }` : "";
  const module = `await ${IMPORT_FUNCTION}(${source.raw}${options})`;

  const declarations = specifiers.map(({ type, local, imported }) => {
    if (type === "ImportNamespaceSpecifier") return `const ${local.name} = ${module};`;
    return `const { ${imported ? nameOf(imported) : "default"}: ${local.name} } = ${module};`;
  });
  return declarations.join(" ") || `void (${module});`;
}

function findEdits(program) {
  const edits = [];
  for (const node of program.body) {
    if (node.type === "ImportDeclaration") {
      edits.push({ start: node.start, end: node.end, text: translateImport(node) });
    } else if (node.type.startsWith("Export") && node.declaration) {
      edits.push({ start: node.start, end: node.declaration.start, text: "" });
    }
  }
  // A method may be called "import" too, so only the tree can tell where the word is the operator.
  const pending = [program];
  while (pending.length > 0) {
    const node = pending.pop();
    if (node.type === "ImportExpression") {
      edits.push({ start: node.start, end: node.start + "import".length, text: IMPORT_FUNCTION });
    }
    for (const child of Object.values(node).flat()) {
      if (child && typeof child.type === "string") pending.push(child);
    }
  }
  return edits;
}

function rewriteImports(source) {
  const program = /\b(import|export)\b/.test(source) ? parse(source) : null;
  if (!program) return source;

  let result = source;
  for (const { start, end, text } of findEdits(program).sort((a, b) => b.start - a.start)) {
    const newlines = source.slice(start, end).replace(/[^\n]/g, "");
    result = result.slice(0, start) + text + newlines + result.slice(end);
  }
  return result;
}

module.exports = { IMPORT_FUNCTION, rewriteImports };
