// Adds an offset to each byte. Its streams are requests and responses, whose types are parameters.
package stream_pkg;
  typedef struct packed { logic [15:0] data; logic [1:0] strb, keep; logic last; logic user; } word_t;
  typedef struct packed { word_t t; logic tvalid; } req_t;
  typedef struct packed { logic tready; } rsp_t;
endpackage

module shift #(parameter type req_t = stream_pkg::req_t, parameter type rsp_t = logic) (
  input  logic       clk_i, rst_ni, en_i,
  input  logic [7:0] offset_i,
  input  req_t       in_req_i,
  output rsp_t       in_rsp_o,
  output req_t       out_req_o,
  input  rsp_t       out_rsp_i
);
  assign in_rsp_o.tready = en_i && (!out_req_o.tvalid || out_rsp_i.tready);
  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) out_req_o <= '0;
    else if (in_rsp_o.tready) begin
      out_req_o <= in_req_i;
      out_req_o.t.data <= {in_req_i.t.data[15:8] + offset_i, in_req_i.t.data[7:0] + offset_i};
    end
  end
endmodule
