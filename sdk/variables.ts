export const variablePattern = /^[A-Za-z_][A-Za-z0-9_]*$/;

/** Variables that a job may neither set nor copy from a worker. */
export const reservedVariablePattern = /^(LOCKSTEP_|NODE_CHANNEL_)/i;
