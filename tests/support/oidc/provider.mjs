// An OpenID Connect provider on loopback: node provider.mjs PORT REDIRECT_URI ACCOUNTS_FILE
// Any password signs in. The file maps each login to its claims, and is read at each sign-in.
import { readFileSync } from "node:fs";
import Provider from "oidc-provider";

const [port, redirectUri, accountsFile] = process.argv.slice(2);

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "pathbell", client_secret: "a test's secret", redirect_uris: [redirectUri] }],
  pkce: { required: () => true },
  claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
  /** @param {unknown} _ @param {string} login */
  findAccount: (_, login) => ({
    accountId: login,
    claims: () => ({ sub: login, ...JSON.parse(readFileSync(accountsFile, "utf8"))[login] }),
  }),
});

// The built-in pages would load a font from the internet.
provider.use(async (/** @type {{ body: unknown }} */ context, /** @type {() => Promise<void>} */ next) => {
  await next();
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/g, "");
});

provider.listen(Number(port), "127.0.0.1");
