// A Pod's variables and volumes, as a kubelet would make them.
import { chmodSync, existsSync, mkdtempSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";

function readerFor(core, namespace) {
  const unlessOptional = (optional) => (error) => (optional && error.code === 404 ? {} : Promise.reject(error));
  const decoded = ({ data = {} }) =>
    Object.fromEntries(Object.entries(data).map(([key, value]) => [key, Buffer.from(value, "base64").toString()]));
  return {
    configMap: async ({ name }) => (await core.readNamespacedConfigMap({ namespace, name })).data,
    secret: ({ name, optional }) =>
      core.readNamespacedSecret({ namespace, name }).then(decoded, unlessOptional(optional)),
  };
}

export async function variablesOf(core, { metadata, spec }, podAddress) {
  const read = readerFor(core, metadata.namespace);
  const { envFrom = [], env = [] } = spec.containers[0];
  const fields = { "metadata.name": metadata.name, "status.podIP": podAddress };
  const variables = {};
  for (const { configMapRef, secretRef } of envFrom) {
    Object.assign(variables, await (configMapRef ? read.configMap(configMapRef) : read.secret(secretRef)));
  }
  for (const { name, value, valueFrom: { fieldRef, secretKeyRef } = {} } of env) {
    variables[name] = value ?? fields[fieldRef?.fieldPath] ?? (await read.secret(secretKeyRef))[secretKeyRef.key];
  }
  return variables;
}

async function serviceAccountFiles(core, { metadata: { namespace }, spec }) {
  const request = { namespace, name: spec.serviceAccountName, body: { spec: { audiences: [] } } };
  const { token } = (await core.createNamespacedServiceAccountToken(request)).status;
  return { token, namespace, ...(await readerFor(core, namespace).configMap({ name: "kube-root-ca.crt" })) };
}

async function filesOf(core, pod, { secret, projected }) {
  const read = readerFor(core, pod.metadata.namespace);
  if (secret) return read.secret({ ...secret, name: secret.secretName });
  if (!projected) return undefined;
  if (projected.sources.some((source) => source.serviceAccountToken)) return serviceAccountFiles(core, pod);
  const parts = projected.sources.map((source) =>
    source.secret ? read.secret(source.secret) : read.configMap(source.configMap),
  );
  return Object.assign({}, ...(await Promise.all(parts)));
}

/** Each file is a link through `..data`, which moves to a new folder in one step. */
function project(folder, files) {
  const version = mkdtempSync(join(folder, "..version-"));
  chmodSync(version, 0o755);
  for (const [file, content] of Object.entries(files)) writeFileSync(join(version, file), content);
  symlinkSync(basename(version), join(folder, "..data_tmp"));
  renameSync(join(folder, "..data_tmp"), join(folder, "..data"));
  for (const file of Object.keys(files)) {
    if (!existsSync(join(folder, file))) symlinkSync(join("..data", file), join(folder, file));
  }
}

/** For a Pod that runs, this brings its files up to date. */
export async function mountsOf(core, pod, engine, user) {
  const { metadata, spec } = pod;
  const mounts = [];
  for (const { name, mountPath: target, readOnly: isReadOnly } of spec.containers[0].volumeMounts ?? []) {
    const volume = spec.volumes.find((each) => each.name === name);
    const source = engine.volume(volume.persistentVolumeClaim?.claimName ?? `${metadata.uid}-${name}`, user);
    const files = await filesOf(core, pod, volume);
    if (files) project(source, files);
    mounts.push({ source, target, isReadOnly });
  }
  return mounts;
}
