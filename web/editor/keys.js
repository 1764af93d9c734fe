// The keyboard. What is not listed here, such as Ctrl+Enter to run, goes on to ComfyUI.

const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };
const RUN_AND_SAVE = ["ctrl+enter", "ctrl+s"]; // ComfyUI ignores them while a dialog is open

function nameOf(event) {
  const key = event.key.toLowerCase();
  return event.ctrlKey || event.metaKey ? `ctrl+${key}` : key;
}

// An action that returns false leaves the key to the browser.
const ANYWHERE = {
  "ctrl+z": ({ state }, { shiftKey }) => (shiftKey ? state.redo() : state.undo()),
  "ctrl+y": ({ state }) => state.redo(),
};

// On the editor's lists and buttons too, or ComfyUI would delete the node.
const DELETING = {
  delete: ({ state }) => state.remove(),
  backspace: ({ state }) => state.remove(),
};

const IN_TEXT = {
  enter: (editor, { shiftKey }) => !shiftKey && editor.focus(),
  escape: (editor) => editor.focus(),
  tab: (editor, { shiftKey }) => editor.selectNext(shiftKey ? -1 : 1) && editor.inspector.type(),
};

const ON_STAGE = {
  ...DELETING,
  enter: (editor) => editor.inspector.type(),
  escape: (editor) => editor.stepBack(),
  tab: (editor, { shiftKey }) => editor.selectNext(shiftKey ? -1 : 1),
  "ctrl+d": (editor) => editor.duplicate(),
  "+": (editor) => editor.zoomIn(),
  "=": (editor) => editor.zoomIn(),
  "-": (editor) => editor.zoomOut(),
  0: ({ viewport }) => viewport.fit(),
  f: (editor) => editor.toggleLarge(),
  " ": (editor) => editor.set({ spaceHeld: true }),
};
for (const [key, [x, y]] of Object.entries(ARROWS)) {
  ON_STAGE[key] = (editor, { shiftKey }) => editor.nudge(shiftKey ? [10 * x, 10 * y] : [x, y]);
}

export function listenToKeys(editor) {
  editor.body.addEventListener("keydown", (event) => {
    // While an input method composes, Enter and Escape are its own. Safari says so only by the key code.
    if (event.isComposing || event.keyCode === 229) return event.stopPropagation();
    const here = event.target === editor.keyboard ? ON_STAGE : event.target === editor.inspector.text ? IN_TEXT : DELETING;
    const name = nameOf(event);
    if (editor.isLarge && RUN_AND_SAVE.includes(name)) editor.toggleLarge();
    const action = here[name] ?? ANYWHERE[name];
    if (!action) return;
    event.stopPropagation();
    if (editor.cancelGesture && name !== "escape") return event.preventDefault();
    editor.host.refresh();
    if (action(editor, event) !== false) event.preventDefault();
  });
  const release = () => editor.set({ spaceHeld: false });
  editor.keyboard.addEventListener("keyup", (event) => event.key === " " && release());
  editor.keyboard.addEventListener("blur", release);
}
