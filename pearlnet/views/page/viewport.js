// Panning and zooming the picture.

const MOST_ZOOM = 4;
const PAUSE = 150; // milliseconds without movement, after which the whole picture is brought up to date
const DRAG = 4; // pixels, beyond which a press is no longer a click
const UNREADABLE = 0.3; // below this scale text is left out, which keeps a large picture smooth
const READABLE = 0.75; // the least scale at which the whole picture is shown unasked
const CLOSE = 0.95; // the scale at which part of it is shown instead

class Viewport {
  constructor(stage, world, onMove) {
    Object.assign(this, { stage, world, onMove, pointers: new Map(), size: [0, 0], scale: 1, x: 0, y: 0 });
    new ResizeObserver(() => this.resized()).observe(stage);
    stage.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    stage.addEventListener("pointerdown", (event) => {
      this.pointers.set(event.pointerId, event);
      this.dragged = false;
    });
    addEventListener("pointermove", (event) => this.onDrag(event));
    for (const type of ["pointerup", "pointercancel"]) {
      addEventListener(type, (event) => this.pointers.delete(event.pointerId));
    }
  }

  open(svg) {
    this.world.replaceChildren(svg);
    this.box = svg.viewBox.baseVal;
  }

  /** Do something once the stage has a size, which in a notebook's folded frame it does not at first. */
  whenVisible(action) {
    if (this.stage.clientWidth) action();
    else this.onVisible = action;
  }

  /**
   * Keep the whole picture in sight if it was and can still be read, and otherwise keep the middle in the middle.
   * If the caption merely gains a line, the picture stays put, so that a second click lands where the first did.
   */
  resized() {
    const { clientWidth: width, clientHeight: height } = this.stage;
    const [oldWidth, oldHeight] = this.size;
    const { onVisible } = this;
    if (!width || (width === oldWidth && height === oldHeight)) return;
    this.onVisible = null;
    const losesBottom = this.fitted && this.y + this.scale * this.box.height > height;
    if (width === oldWidth && height < oldHeight && !losesBottom) this.apply();
    else if (this.fitted && this.fittingScale >= Math.min(READABLE, 0.9 * this.scale)) this.fit();
    else this.pan((width - oldWidth) / 2, (height - oldHeight) / 2);
    onVisible?.();
  }

  get fittingScale() {
    const { clientWidth, clientHeight } = this.stage;
    return Math.min(clientWidth / this.box.width, clientHeight / this.box.height, Math.max(1.2, innerWidth / 800));
  }

  fit() {
    this.scale = Math.max(this.fittingScale, 1e-3);
    this.x = (this.stage.clientWidth - this.scale * this.box.width) / 2;
    this.y = (this.stage.clientHeight - this.scale * this.box.height) / 2;
    this.apply();
    this.rest();
    this.fitted = true;
  }

  /** Show the whole picture if it can be read, and otherwise the part around a point. */
  fitOrClose(point) {
    this.fit();
    if (this.scale >= READABLE || !point) return;
    this.scale = CLOSE;
    this.centre(point);
    this.rest();
  }

  zoom(factor, x = this.stage.clientWidth / 2, y = this.stage.clientHeight / 2) {
    const change = Math.min(Math.max(this.scale * factor, this.fittingScale / 2), MOST_ZOOM) / this.scale;
    this.scale *= change;
    this.pan((x - this.x) * (1 - change), (y - this.y) * (1 - change));
  }

  pan(dx, dy) {
    Object.assign(this, { x: this.x + dx, y: this.y + dy, fitted: false });
    this.world.classList.add("moving"); // slide the pixels now, and draw them sharply once at rest
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.rest(), PAUSE);
    this.apply();
  }

  rest() {
    this.world.classList.remove("moving");
    this.world.classList.toggle("far", this.scale < UNREADABLE);
    this.world.style.setProperty("--scale", Math.min(this.scale, UNREADABLE));
  }

  onScreen({ x, y }) {
    return [this.x + this.scale * (x - this.box.x), this.y + this.scale * (y - this.box.y)];
  }

  /** Whether a point of the picture, or anything within a margin of it, is in sight. */
  sees(point, margin = 0) {
    return this.onScreen(point).every(
      (at, axis) => Math.abs(2 * at - this.size[axis]) < this.size[axis] + 2 * margin * this.scale,
    );
  }

  /** Whether the whole of a shape is in sight. */
  holds(shape) {
    const [inner, outer] = [shape, this.stage].map((each) => each.getBoundingClientRect());
    return (
      inner.left >= outer.left && inner.right <= outer.right && inner.top >= outer.top && inner.bottom <= outer.bottom
    );
  }

  /** Put a point as near the middle as it can go without wasting room beyond the picture's edge. */
  centre(point) {
    const [dx, dy] = this.onScreen(point).map((at, axis) => {
      const corner = axis ? this.y : this.x;
      const spare = this.size[axis] - this.scale * (axis ? this.box.height : this.box.width);
      return (spare > 0 ? spare / 2 : Math.min(0, Math.max(spare, corner + this.size[axis] / 2 - at))) - corner;
    });
    this.pan(dx, dy);
  }

  apply() {
    this.size = [this.stage.clientWidth, this.stage.clientHeight];
    this.world.style.transform = `translate(${this.x}px, ${this.y}px) scale(${this.scale})`;
    this.onMove();
  }

  zoomAt(factor, { clientX, clientY }) {
    const { left, top } = this.stage.getBoundingClientRect();
    this.zoom(factor, clientX - left, clientY - top);
  }

  onWheel(event) {
    event.preventDefault();
    this.zoomAt(Math.exp(-event.deltaY * (event.ctrlKey ? 0.01 : 0.0015)), event);
  }

  onDrag(event) {
    const last = this.pointers.get(event.pointerId);
    const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    if (!last || !(this.dragged || apart(event, last) > DRAG)) return;
    const anchor = [...this.pointers.values()].find((other) => other !== last);
    if (anchor) this.zoomAt(apart(event, anchor) / (apart(last, anchor) || 1), anchor);
    else this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
    this.pointers.set(event.pointerId, event);
    this.dragged = true;
  }
}
