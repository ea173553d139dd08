"""The names and help texts of the metrics. The names are a public interface.

Labels name budgets, projects, columns and kinds of reason, never a run or a digest, so the number
of series does not grow with history.
"""

# A name without its prefix, the labels and the value.
Sample = tuple[str, dict[str, str], float]

# Those that end in _total are counters, and the rest gauges.
HELP = {
    "ledger_rolled_back": "1 if the ledger is behind its witness; otherwise absent.",
    "budget_epsilon_limit": "The epsilon of the budget's guarantee.",
    "budget_delta": "The delta of the budget's guarantee.",
    "budget_epsilon_spent": "Epsilon of the budget's history at its best Renyi order.",
    "budget_used_ratio": "Largest share of the budget that any person has used; 1 is all of it.",
    "budget_cycle_ratio": "Share of the budget that one cycle is planned to take.",
    "budget_cycles_left": "Cycles that still fit in the budget.",
    "budget_overdrawn": "1 if the spend is past the limit.",
    "budget_renews": "1 if new people get a budget of their own.",
    "budget_newcomer_used_ratio": "If the budget renews, the share already used for a new person.",
    "budget_exhaustion_timestamp_seconds": "When the budget runs out, at the rate so far.",
    "project_start_timestamp_seconds": "When the project joined the ledger.",
    "people_with_room": "Noised number of people who had room for a cycle at the latest count.",
    "people_needed": "People that a cycle needed at the latest count.",
    "people_count_timestamp_seconds": "When people with room were last counted.",
    "last_success_timestamp_seconds": "When a model was last deployed or a check found no drift.",
    "deployed_version": "Version of the model that is serving.",
    "last_deployment_timestamp_seconds": "When the serving version was deployed.",
    "model_epsilon": "Epsilon of all the charges in the serving model's lineage.",
    "model_quality": "Noised quality of the serving model on held-out people.",
    "model_quality_drop": "How far quality is below the last version's beyond doubt, or 0.",
    "model_quality_change": "Paired difference in quality from the model then in service.",
    "model_like_chance": "1 if the serving model cannot be told from chance.",
    "model_subgroup_quality": "Noised quality of the serving model for one value of a column.",
    "model_threshold": "A threshold on the serving model's score, and what it flags.",
    "model_calibration": "Mean score and noised share of positives in a band of scores.",
    "model_attack_auc": "Noised AUC of the membership attack on the serving model.",
    "model_canary_epsilon_lower_bound": "Epsilon that the serving model's canary test showed.",
    "model_canary_epsilon_charged": "Epsilon that the canary test's bound must stay under.",
    "audit_failed": "1 if an audit of the serving or the newest model has failed.",
    "attack_auc_change": "Fitted change in the attack's AUC over the project's recent models.",
    "attack_auc_rising": "1 if the 95% interval of the change in the attack's AUC is above zero.",
    "drift": "1 for the outcome of the latest drift check, and 0 for the others.",
    "drift_distance": "Noised effect size, from 0 to 1, of each shift in the latest drift check.",
    "drift_timestamp_seconds": "When the latest drift check was made.",
    "blocked": "1 for each kind of reason in the project's latest verdict, unless it passed.",
    "verdicts_total": "Verdicts recorded, by outcome.",
    "verdict_reasons_total": "Verdicts recorded that gave this kind of reason.",
    "approval_waiting": "1 if the newest model needs only approvals to be deployed.",
    "approval_requested_timestamp_seconds": "When the newest model began to wait for approval.",
}
