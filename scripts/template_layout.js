// Runs in ComfyUI's page: builds one template of template_graphs.py and returns it as the frontend saves it.

({ groups, note }) => {
  const GAP = 30;
  const TITLE = LiteGraph.NODE_TITLE_HEIGHT;
  const graph = app.graph;
  const made = new Map();

  function create({ kind, inputs, size }) {
    const node = LiteGraph.createNode(kind);
    graph.add(node);
    for (const [name, value] of Object.entries(inputs)) {
      if (Array.isArray(value)) continue;
      if (value.url) (node.properties.models ??= []).push(value);
      node.widgets.find((widget) => widget.name === name).value = value.url ? value.name : value;
    }
    node.setSize([size[0], Math.max(size[1], node.computeSize()[1])]);
    made.set(kind, { node, inputs });
    return node;
  }

  // Vue nodes have taller rows than the classic canvas, so each node gets room to grow.
  const slack = (node) => 36 + 3 * (node.widgets?.length ?? 0);

  function stack(column, x) {
    let [y, width] = [60 + TITLE, 0];
    for (const node of column.map(create)) {
      node.pos = [x, y];
      y += node.size[1] + slack(node) + TITLE + 10;
      width = Math.max(width, node.size[0]);
    }
    return [x + width + GAP, y - TITLE];
  }

  graph.clear();
  const noteNode = create({ kind: "MarkdownNote", inputs: { text: note }, size: [340, 460] });
  Object.assign(noteNode, { title: "Read me · 说明", pos: [0, TITLE] });
  let left = noteNode.size[0] + GAP;
  for (const [title, columns] of groups) {
    let [x, bottom] = [left + GAP / 2, 0];
    for (const column of columns) {
      const [next, foot] = stack(column, x);
      [x, bottom] = [next, Math.max(bottom, foot)];
    }
    const group = new LiteGraph.LGraphGroup(title);
    graph.add(group);
    Object.assign(group, { color: "#3f789e", pos: [left, 0], size: [x - GAP / 2 - left, bottom] });
    left = x + GAP / 2;
  }
  for (const { node, inputs } of made.values()) {
    for (const [name, link] of Object.entries(inputs).filter(([, value]) => Array.isArray(value))) {
      if (!made.get(link[0]).node.connect(link[1], node, name)) throw new Error(`Cannot connect ${link} to ${name}`);
    }
  }
  return JSON.parse(JSON.stringify(graph.serialize()));
};
