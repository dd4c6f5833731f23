// oidc-provider over TLS on loopback. It prints its issuer, and ends when its stdin does.
// Usage: node oidc_server.mjs FOLDER_WITH_NODE_MODULES SERVER_PEM
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const [modules, pemFile] = process.argv.slice(2);
const { default: Provider, errors } = await import(pathToFileURL(`${modules}/node_modules/oidc-provider/lib/index.js`));
const pem = readFileSync(pemFile);
const server = createServer({ key: pem, cert: pem }).listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `https://127.0.0.1:${server.address().port}`;

const DEVICE = "urn:ietf:params:oauth:grant-type:device_code";
const EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";
const SECRET = "s3cret with:odd+%characters";
// A native client may come back to any port on loopback.
const person = {
  application_type: "native",
  redirect_uris: ["http://localhost"],
  grant_types: ["authorization_code", "refresh_token", DEVICE],
  token_endpoint_auth_method: "none",
};
const machine = { redirect_uris: [], response_types: [], client_secret: SECRET };
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
// The provider's own pages load a font from the internet.
const page = (ctx, body) => { ctx.type = "html"; ctx.body = `<!doctype html><title>Provider</title>${body}`; };
const button = (form) => `<button form="op.${form}">Continue</button>`;

const provider = new Provider(issuer, {
  jwks: { keys: [key] },
  cookies: { keys: ["tests"] },
  clients: [
    { ...person, client_id: "kubernetes" },
    { ...person, client_id: "confidential", client_secret: SECRET, token_endpoint_auth_method: "client_secret_basic" },
    { ...person, client_id: "browser-only", grant_types: ["authorization_code", "refresh_token"] },
    { ...person, client_id: "no-refresh", grant_types: ["authorization_code"] },
    { ...machine, client_id: "ci", grant_types: ["client_credentials", EXCHANGE] },
  ],
  claims: { openid: ["sub"], email: ["email", "email_verified"], groups: ["groups"] },
  conformIdTokenClaims: false,
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: ["developers"] }),
  }),
  issueRefreshToken: (_, client) => client.grantTypeAllowed("refresh_token"),
  // Each refresh token is good once, and a second use ends the whole session.
  rotateRefreshToken: true,
  expiresWithSession: () => false,
  renderError: (ctx, error) => page(ctx, JSON.stringify(error)),
  features: {
    devInteractions: { enabled: false },
    clientCredentials: { enabled: true },
    revocation: { enabled: true },
    deviceFlow: {
      enabled: true,
      userCodeInputSource: (ctx, form) => page(ctx, form + button("deviceInputForm")),
      userCodeConfirmSource: (ctx, form) => page(ctx, form + button("deviceConfirmForm")),
      successSource: (ctx) => page(ctx, "Done"),
    },
    resourceIndicators: {
      getResourceServerInfo: () => ({ scope: "", audience: "kubernetes", accessTokenFormat: "jwt" }),
      useGrantedResource: () => true,
    },
  },
});

// The provider has no token exchange of its own. This one trades an ID token of its own for one for the cluster.
provider.registerGrantType(EXCHANGE, async (ctx) => {
  const { IdToken, Client } = provider;
  const client = await Client.find("kubernetes");
  const { payload } = await IdToken.validate(ctx.oidc.params.subject_token, client).catch(() => {
    throw new errors.InvalidGrant("subject_token");
  });
  const token = new IdToken({ sub: `job:${payload.sub}` }, { client });
  token.scope = "openid";
  const access_token = await token.issue({ use: "idtoken" });
  ctx.body = { access_token, issued_token_type: "urn:ietf:params:oauth:token-type:id_token", token_type: "N_A" };
}, ["subject_token"]);

const events = [];
provider.use(async (ctx, next) => {
  if (ctx.path === "/events") return void (ctx.body = events);
  if (ctx.path.startsWith("/interaction/")) return interact(ctx);
  await next();
  // Without an interval, a client must wait five seconds between polls.
  if (ctx.path === "/device/auth" && ctx.status === 200) ctx.body.interval = 0.1;
  if (ctx.path === "/token") events.push(ctx.body.error ?? ctx.oidc.params.grant_type);
  if (ctx.path === "/token/revocation") events.push("revocation");
});

async function interact(ctx) {
  const { params } = await provider.interactionDetails(ctx.req, ctx.res);
  if (ctx.method === "GET") return page(ctx, '<form method="post"><input name="login"><button>Log in</button></form>');
  const accountId = new URLSearchParams(await text(ctx.req)).get("login");
  let result = { error: "access_denied", error_description: "the user said no" };
  if (accountId) {
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    result = { login: { accountId }, consent: { grantId: await grant.save() } };
  }
  ctx.status = 303;
  ctx.redirect(await provider.interactionResult(ctx.req, ctx.res, result));
}

server.on("request", provider.callback());
process.stdin.on("end", () => process.exit()).resume();
console.log(`issuer ${issuer}`);
