// What the server answers. docs/http.md explains the fields.

/**
 * @typedef {object} Collection
 * @property {string} name
 * @property {string} consistency
 * @property {number} keys
 * @property {number} bytes
 * @property {string[]} holders
 * @property {string | null} leader
 *
 * @typedef {object} App
 * @property {Collection[]} [collections]
 * @property {string} name
 * @property {string} version
 * @property {string} deployed_at
 * @property {boolean} paused
 * @property {string} entry
 * @property {number} active_requests
 * @property {string | null} error
 *
 * @typedef {object} AppFunction
 * @property {string} name
 * @property {string[]} sends
 * @property {string | null} on_failure
 * @property {boolean} side_effects
 * @property {number} queued
 * @property {number} running
 * @property {number} done
 * @property {number} failed
 *
 * @typedef {{name: string, external: boolean}} Bucket
 *
 * @typedef {object} Trigger
 * @property {string} name
 * @property {string} bucket
 * @property {string} kind
 * @property {string} run
 * @property {string} state
 * @property {number} held
 * @property {number} paused_firings
 * @property {string | null} waits_for
 *
 * @typedef {object} Source
 * @property {string} name
 * @property {string} kind
 * @property {string} state
 * @property {string | null} unit
 * @property {number} lag
 * @property {number} set_aside
 * @property {string | null} watermark
 * @property {string | null} waits_for
 * @property {string | null} error
 * @property {number} partition_count
 * @property {{name: string, offset: number}[]} partitions
 *
 * @typedef {object} Sink
 * @property {string} name
 * @property {string | null} kind
 * @property {string} state
 * @property {boolean} removed
 * @property {number} backlog_objects
 * @property {number} backlog_bytes
 * @property {number} written_objects
 * @property {string | null} error
 *
 * @typedef {App & {
 *   versions: {version: string, current: boolean, active_requests: number}[],
 *   functions: AppFunction[],
 *   buckets: Bucket[],
 *   triggers: Trigger[],
 *   sources?: Source[],
 *   sinks?: Sink[],
 *   requests: {succeeded: number, failed: number, cancelled: number},
 *   executors: number,
 * }} AppDetails
 *
 * @typedef {object} RequestSummary
 * @property {string} id
 * @property {string} app
 * @property {string} version
 * @property {string} kind
 * @property {string} entry
 * @property {string} state
 * @property {boolean} timed_out
 * @property {string | null} error
 * @property {boolean} durable
 * @property {string} created_at
 * @property {string | null} ended_at
 * @property {string | null} deadline
 * @property {number} retries
 * @property {boolean} retryable
 * @property {number | null} result_size
 *
 * @typedef {object} Attempt
 * @property {string} function
 * @property {string} invocation
 * @property {number} attempt
 * @property {number} executor
 * @property {string | null} node
 * @property {string} started_at
 * @property {string} ended_at
 * @property {string | null} error
 *
 * @typedef {object} Invocation
 * @property {string} id
 * @property {string} function
 * @property {string} state
 * @property {number} attempts
 * @property {string | null} time
 *
 * @typedef {object} Wait
 * @property {string} bucket
 * @property {string | null} trigger
 * @property {string} text
 * @property {number} held
 * @property {boolean} external
 * @property {string | null} until
 *
 * @typedef {RequestSummary & {
 *   params: Record<string, string>,
 *   unfinished: number,
 *   invocations: Invocation[],
 *   waits: Wait[],
 *   attempts: Attempt[],
 *   attempts_omitted: number,
 * }} RequestDetails
 *
 * @typedef {object} LogLine
 * @property {number} number
 * @property {string} time
 * @property {string} level
 * @property {string} [node]
 * @property {string | null} app
 * @property {string | null} request
 * @property {string | null} function
 * @property {string} message
 *
 * @typedef {{size: number, used_bytes: number, spilled_bytes: number, objects: number}} Store
 * @typedef {{queued: number, running: number, done: number, failed_attempts: number}} Invocations
 *
 * @typedef {object} ClusterNode
 * @property {string} name
 * @property {boolean} self
 * @property {string[]} roles
 * @property {boolean} draining
 * @property {{parent: string | null, storage: number | null, latency_us: number}} [position]
 * @property {string | null} error
 * @property {string[]} apps
 * @property {Store | null} store
 * @property {Invocations | null} invocations
 * @property {Record<string, number> | null} cluster
 *
 * @typedef {object} Status
 * @property {string} version
 * @property {string} started_at
 * @property {Store} store
 * @property {{active: number}} requests
 * @property {Invocations} invocations
 * @property {App[]} apps
 * @property {ClusterNode[]} nodes
 */

export {};
