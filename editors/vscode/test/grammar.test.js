// The TextMate grammar, run by VS Code's own engine, against the real lexer.

const assert = require("node:assert");
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const test = require("node:test");
const oniguruma = require("vscode-oniguruma");
const textmate = require("vscode-textmate");

async function loadGrammar() {
  await oniguruma.loadWASM(fs.readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm")));
  const registry = new textmate.Registry({
    onigLib: Promise.resolve(oniguruma),
    loadGrammar: async () => require("../syntaxes/ruledsl.tmLanguage.json"),
  });
  return registry.loadGrammar("source.ruledsl");
}

const grammar = loadGrammar();
const python = process.env.PYTHON ?? "python3";
const files = JSON.parse(execFileSync(python, [require.resolve("./lexer_tokens.py")]));

for (const { name, text, tokens } of files.filter((file) => file.tokens.length)) {
  test(name, async () => {
    const [lines, loaded, found] = [text.split("\n"), await grammar, []];
    let state = textmate.INITIAL;
    for (const line of lines) {
      const result = loaded.tokenizeLine(line, state);
      found.push(result.tokens);
      state = result.ruleStack;
    }
    for (const [line, start, end, scope] of tokens) {
      const token = found[line].find((one) => one.startIndex <= start && end <= one.endIndex);
      const where = `${lines[line].slice(start, end)} in: ${lines[line]}`;
      assert.ok(token?.scopes.at(-1).startsWith(scope), `${where}\nis ${token?.scopes}, not ${scope}`);
    }
  });
}
