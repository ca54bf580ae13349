// Connects either official client over either transport.

// By the name of the npm package. Each is slow to load, so a run loads only its own.
const libraries = {
  async sdk() {
    return {
      ...(await import("@modelcontextprotocol/sdk/client/index.js")),
      ...(await import("@modelcontextprotocol/sdk/client/stdio.js")),
      ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      ...(await import("@modelcontextprotocol/sdk/validation/ajv")),
    };
  },
  async client() {
    return {
      ...(await import("@modelcontextprotocol/client")),
      ...(await import("@modelcontextprotocol/client/stdio")),
      ...(await import("@modelcontextprotocol/client/validators/ajv")),
      // Left alone, it speaks the old protocol. With "auto", the server's answer decides.
      options: { versionNegotiation: { mode: "auto" } },
    };
  },
};

// connect returns a client, and what it has been seen to do: the protocol that it
// agreed on, how many results it has validated, and the errors that it met between calls.
export async function connect({ library, url, token, argv }) {
  const lib = await libraries[library]();
  const seen = { protocol: undefined, validations: 0, errors: [] };

  const transport = url
    ? new lib.StreamableHTTPClientTransport(new URL(url), {
        requestInit: { headers: { Authorization: `Bearer ${token}` } },
      })
    : new lib.StdioClientTransport({ command: argv[0], args: argv.slice(1), env: process.env });
  // The older library tells only its transport what was agreed.
  const setProtocolVersion = transport.setProtocolVersion?.bind(transport);
  transport.setProtocolVersion = (version) => {
    seen.protocol = version;
    setProtocolVersion?.(version);
  };

  // A client that finds no schema for a tool says nothing, so count its validations.
  const ajv = new lib.AjvJsonSchemaValidator();
  const jsonSchemaValidator = {
    getValidator(schema) {
      const validate = ajv.getValidator(schema);
      return (value) => {
        seen.validations++;
        return validate(value);
      };
    },
  };

  const client = new lib.Client({ name: "sublet-e2e", version: "0" }, { ...lib.options, jsonSchemaValidator });
  client.onerror = (error) => seen.errors.push(String(error));
  await client.connect(transport);
  seen.protocol = client.getNegotiatedProtocolVersion?.() ?? seen.protocol;
  // The older library takes a schema before the options.
  const callWith = (params, options) =>
    library === "sdk" ? client.callTool(params, undefined, options) : client.callTool(params, options);
  return { client, seen, callWith };
}
