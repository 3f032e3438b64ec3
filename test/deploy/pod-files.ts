// A Pod's variables and volumes, as a kubelet would make them.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

function readerFor(core, namespace) {
  const unlessOptional = (optional) => (error) => (optional && error.code === 404 ? {} : Promise.reject(error));
  const decoded = ({ data }) =>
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

export async function mountsOf(core, pod, engine, user) {
  const { metadata, spec } = pod;
  const mounts = [];
  for (const { name, mountPath: target, readOnly: isReadOnly } of spec.containers[0].volumeMounts ?? []) {
    const { secret, projected, persistentVolumeClaim } = spec.volumes.find((volume) => volume.name === name);
    const source = engine.volume(persistentVolumeClaim?.claimName ?? `${metadata.uid}-${name}`, user);
    const files = projected
      ? await serviceAccountFiles(core, pod)
      : secret && (await readerFor(core, metadata.namespace).secret({ ...secret, name: secret.secretName }));
    mkdirSync(source, { recursive: true });
    for (const [file, content] of Object.entries(files ?? {})) writeFileSync(join(source, file), content);
    mounts.push({ source, target, isReadOnly });
  }
  return mounts;
}
