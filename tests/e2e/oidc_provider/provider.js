// oidc-provider on a free loopback port, with its own development pages for signing in. Prints its URL.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

const provider = new Provider(issuer, {
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  clients: [
    {
      client_id: "foureyes-cli",
      token_endpoint_auth_method: "none",
      grant_types: ["urn:ietf:params:oauth:grant-type:device_code", "refresh_token"],
      response_types: [],
      redirect_uris: [],
    },
    {
      client_id: "foureyes-console",
      application_type: "native", // so that any loopback port matches
      token_endpoint_auth_method: "none",
      redirect_uris: ["http://127.0.0.1/sign-in/callback"],
    },
  ],
  claims: { openid: ["sub"], email: ["email", "email_verified"] },
  extraTokenClaims: (_, token) => ({ email: token.accountId, email_verified: true, groups: ["risk"] }),
  features: {
    deviceFlow: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_, audience) => ({ audience, scope: "", accessTokenFormat: "jwt" }),
    },
  },
});
server.on("request", provider.callback());
console.log(issuer);
