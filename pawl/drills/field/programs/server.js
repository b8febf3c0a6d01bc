// Prices, in the currency that the environment names.
const http = require("http");
const currency = new Intl.NumberFormat("en", { style: "currency", currency: process.env.CURRENCY });
http.createServer((request, response) => response.end(JSON.stringify({ price: currency.format(12.5) })))
  .listen(3000, () => console.log("pricing 1 listening on port 3000"));
process.on("SIGTERM", () => process.exit());
