// What the terminal and the tracking page call each score, in the order in which they show them.
export const scoreTitles = {
  logLoss: "log loss",
  accuracy: "accuracy",
  auc: "AUC",
  precision: "precision",
  recall: "recall",
  rmse: "RMSE",
  mae: "MAE",
  r2: "r2",
};
