// The page starts here.

const { runs, live } = JSON.parse(byId("data").textContent);
const player = new Player(runs, { isLive: Boolean(live) });
if (live) new Live(player, live);
