// A thin client of `ruledsl lsp`, which does all the work.

const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

async function start() {
  const command = vscode.workspace.getConfiguration("ruledsl").get("path");
  const documentSelector = [{ scheme: "file", language: "ruledsl" }];
  client = new LanguageClient("ruledsl", { command, args: ["lsp"] }, { documentSelector });
  try {
    await client.start();
  } catch {
    vscode.window.showErrorMessage(
      `Could not run "${command} lsp". Install ruledsl with its lsp extra, and set ruledsl.path.`,
    );
  }
}

async function stop() {
  if (client?.isRunning()) await client.stop();
}

exports.activate = (context) => {
  const restart = async (change) => {
    if (!change.affectsConfiguration("ruledsl.path")) return;
    await stop();
    await start();
  };
  context.subscriptions.push(vscode.workspace.onDidChangeConfiguration(restart));
  return start();
};

exports.deactivate = stop;
