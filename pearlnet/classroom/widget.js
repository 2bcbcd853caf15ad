// The notebook's side of the live page: a frame that holds it, and a relay between that frame and the kernel.

function render({ model, el }) {
  const frame = document.createElement("iframe");
  frame.title = "Live belief propagation";
  frame.sandbox = "allow-scripts allow-downloads";
  frame.style.cssText = "width: 100%; height: 640px; border: 1px solid #d9dee7; box-sizing: border-box";
  el.textContent = "Waiting for the kernel. If it has been restarted, run the cell again.";

  const waiting = new Map(); // by id, which must differ between the views of one widget
  const ask = (request, then) => {
    const id = Math.random().toString(36);
    waiting.set(id, then);
    model.send({ id, request });
  };
  const onReply = ({ id, reply }) => {
    waiting.get(id)?.(reply);
    waiting.delete(id);
  };
  const onRequest = ({ source, data, ports }) =>
    source === frame.contentWindow && ask(data, (reply) => ports[0].postMessage(reply));

  model.on("msg:custom", onReply);
  addEventListener("message", onRequest);
  ask(null, (page) => el.replaceChildren(Object.assign(frame, { srcdoc: page })));
  return () => {
    model.off("msg:custom", onReply);
    removeEventListener("message", onRequest);
  };
}

export default { render };
