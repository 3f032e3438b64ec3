// Where a model's file lies. Users may name the file, or the output folder that holds it.
import { lookUp } from "../../io/input/files/pinned-file.js";
import { joinLocation } from "../../io/storage/location.js";

export const modelFileName = "model.json";

/** The name of the side file by which a built-in is given a model. */
export const modelSideFile = "model";

export async function modelFileAt(path: string): Promise<string> {
  return (await lookUp(path))?.kind === "folder" ? joinLocation(path, modelFileName) : path;
}
