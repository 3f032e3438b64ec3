// How both ends use gRPC: their channel options, and the status that stands for each error.
import type { ChannelOptions } from "@grpc/grpc-js";

/** For both ends of a connection. A frozen or unreachable peer is noticed within three quarters of a lease. */
export function channelOptions(leaseMs: number, maxMessageBytes: number): ChannelOptions {
  return {
    "grpc.keepalive_time_ms": Math.ceil(leaseMs / 4),
    "grpc.keepalive_timeout_ms": Math.ceil(leaseMs / 2),
    "grpc.max_receive_message_length": maxMessageBytes,
    "grpc.enable_channelz": 0,
  };
}

export const clientOptions: ChannelOptions = {
  "grpc.enable_http_proxy": 0,
  "grpc.service_config_disable_resolution": 1,
  // Retries would keep a copy of every message sent on a stream. Callers know better what is safe to repeat.
  "grpc.enable_retries": 0,
  // A connection of its own for each link, so that bulk data never queues in front of a heartbeat.
  "grpc.use_local_subchannel_pool": 1,
  "grpc-node.flow_control_window": 16 * 1024 * 1024,
};
